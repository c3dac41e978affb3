// `pickle`, `copy.copy` and `copy.deepcopy`, of tensors and of the module's functions.

#include <fmt/core.h>

#include "casters.h"
#include "protocols.h"
#include "scopes.h"
#include "tarry/creation.h"
#include "tarry/gradients.h"

namespace tarry::python {
namespace {

constexpr int kPickleVersion = 1;

Tensor unpickle(int version, const nb::bytes& data, const Shape& shape, DType dtype, Device device,
                bool requires_grad, const Tensor& grad) {
  const CallSite site = here().named("unpickle");
  if (version != kPickleVersion) {
    refuse(PyExc_ValueError, site, fmt::format("format {} is from a later release of Tarry", version));
  }
  Tensor x = from_bytes({static_cast<const std::byte*>(data.data()), data.size()}, shape, dtype, device,
                        requires_grad, site);
  x.set_grad(grad, site);
  return x;
}

nb::tuple pickle(const Tensor& x) {
  const CallSite site = here().named("pickle");
  if (is_differentiating()) refuse_to_cut_gradient(x, "a pickle", site);
  return nb::make_tuple(nb::module_::import_("tarry").attr("_unpickle"),
                        nb::make_tuple(kPickleVersion, dense_bytes(x, site), x.shape(), to_string(x.dtype()),
                                       to_string(x.device()), x.requires_grad(), x.grad()));
}

/// A parameter's copy is a parameter of its own. Any other passes its gradient on to the original.
Tensor deep_copy(const Tensor& x, nb::handle /*memo*/) {
  const CallSite site = here().named("deepcopy");
  if (!is_leaf(x) || is_differentiating()) return copy(x, site);
  Tensor result = copy(detach(x, site), site);
  result.set_requires_grad(true, site);
  if (const Tensor grad = x.grad(); grad.defined()) result.set_grad(snapshot(grad, site), site);
  return result;
}

/// nanobind's functions have types of their own, which `pickle` and `copy` do not know. NB_DOMAIN keeps those
/// types to this module.
void pickle_functions_by_name(nb::module_& module) {
  const nb::object add_reducer = nb::module_::import_("copyreg").attr("pickle");
  const nb::object by_name =
      nb::cpp_function([](nb::handle function) -> nb::object { return function.attr("__qualname__"); });
  const nb::object method = nb::handle(tensor_type).attr("__reduce__");
  add_reducer(module.attr("_unpickle").type(), by_name);
  add_reducer(method.type(), by_name);
  add_reducer(method.attr("__get__")(module).type(), nb::cpp_function([](nb::handle bound) {
                return nb::make_tuple(nb::builtins()["getattr"],
                                      nb::make_tuple(bound.attr("__self__"), bound.attr("__name__")));
              }));
}

}  // namespace

void define_pickling(nb::module_& module) {
  module.def("_unpickle", unpickle, "version"_a, "data"_a, "shape"_a, "dtype"_a, "device"_a,
             "requires_grad"_a, "grad"_a = nb::none());
  define_method("__reduce__", pickle);
  define_method("__copy__", [](const Tensor& x) { return snapshot(x, here().named("copy")); });
  define_method("__deepcopy__", deep_copy);
  pickle_functions_by_name(module);
}

}  // namespace tarry::python
