#include "tarry/gradients.h"

#include <nanobind/eval.h>

#include "casters.h"
#include "nests.h"

namespace tarry::python {
namespace {

/// `no_grad` keeps nothing in its object, which threads may then share.
struct NoGrad {};
thread_local std::vector<bool> outer_modes;

nb::object without_gradients(const NoGrad&, const nb::callable& function) {
  const nb::object call =
      nb::cpp_function([](const nb::callable& inner, const nb::args& args, const nb::kwargs& kwargs) {
        const no_grad scope;
        return inner(*args, **kwargs);
      });
  // Only a function of Python's own both binds as a method and takes on the name of another.
  const nb::object decorate =
      nb::eval("lambda call, f: lambda *args, **kwargs: call(f, *args, **kwargs)", nb::dict());
  return nb::module_::import_("functools").attr("update_wrapper")(decorate(call, function), function);
}

/// Calls `function` with the tensors in some of its arguments replaced, and differentiates it by those.
nb::tuple differentiate(const nb::callable& function, nb::handle places, const nb::args& args,
                        const nb::kwargs& kwargs) {
  const CallSite site = here().named("grad");
  const bool several = nb::isinstance<nb::tuple>(places);
  const nb::tuple each_place = several ? nb::borrow<nb::tuple>(places) : nb::make_tuple(places);
  nb::list chosen;
  for (const nb::handle place : each_place) chosen.append(checked(PyObject_GetItem(args.ptr(), place.ptr())));
  std::vector<Tensor> inputs;
  collect_tensors(chosen.ptr(), inputs);
  if (inputs.empty()) refuse(PyExc_TypeError, site, "the arguments to differentiate by hold no tensor");

  const auto call = [&](List<Tensor> leaves) {
    nb::list arguments(args);
    const nb::object replaced = replace_tensors(chosen, leaves);
    for (std::size_t index = 0; index < each_place.size(); ++index)
      arguments[nb::cast<Py_ssize_t>(each_place[index])] = replaced[index];
    const nb::object result = function(*arguments, **kwargs);
    if (!is_tensor(result.ptr())) refuse_type(site, "the function to return a tensor", result.ptr());
    return handle_of(result.ptr());
  };
  const auto [value, found] = value_and_grad(call, inputs, site);
  const nb::tuple gradients(replace_tensors(chosen, found));
  return several ? nb::make_tuple(value, gradients) : nb::make_tuple(value, gradients[0]);
}

template <bool kWithValue>
Named<"collections.abc.Callable[..., typing.Any]"> derivative(const nb::callable& function,
                                                              const nb::object& places) {
  // A partial holds the function where the garbage collector can see it.
  const nb::object call = nb::cpp_function([](const nb::callable& inner, nb::handle by, const nb::args& args,
                                              const nb::kwargs& kwargs) -> nb::object {
    nb::tuple both = differentiate(inner, by, args, kwargs);
    return kWithValue ? std::move(both) : nb::object(both[1]);
  });
  return {nb::module_::import_("functools").attr("partial")(call, function, places)};
}

}  // namespace

void define_gradients(nb::module_& module) {
  module.def("detach", located(detach), "x"_a, "The same value, through which no gradient flows.");
  module.def("gradients", located(gradients), "y"_a, "inputs"_a, "seed"_a = nb::none(),
             "create_graph"_a = false, "The gradient of `y` for each of `inputs`. No `grad` changes.");
  module.def("grad", derivative<false>, "function"_a, "argnums"_a = 0,
             "The function that gives the gradient of `function` by one argument, or by a tuple of them.\n\n"
             "An argument may nest tensors in lists, tuples and dicts, and its gradient nests alike.");
  module.def("value_and_grad", derivative<true>, "function"_a, "argnums"_a = 0,
             "As `grad`, but the function that it makes gives the value too.");
  module.def("grad_enabled", grad_enabled, "Whether this thread's ops are noted for gradients.");
  module.def("set_grad_enabled", set_grad_enabled, "enabled"_a,
             "Turns the noting of gradients on or off for this thread.");

  nb::class_<NoGrad>(module, "no_grad",
                     "A scope, or a decorator, inside which ops are not noted for gradients.")
      .def(nb::init<>())
      .def("__enter__",
           [](const NoGrad&) {
             outer_modes.push_back(grad_enabled());
             set_grad_enabled(false);
           })
      .def("__exit__",
           [](const NoGrad&, const nb::args&) {
             if (outer_modes.empty())
               refuse(PyExc_RuntimeError, here().named("no_grad"), "this thread is not in the scope");
             set_grad_enabled(outer_modes.back());
             outer_modes.pop_back();
           })
      .def("__call__", without_gradients, nb::sig("def __call__(self, function: _Function, /) -> _Function"));
}

}  // namespace tarry::python
