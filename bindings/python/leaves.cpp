// A tensor as a leaf: `requires_grad`, `grad` and `backward`.

#include "casters.h"

namespace tarry::python {
namespace {

void define_attributes() {
  const nb::handle type(tensor_type);
  const nb::handle property(&PyProperty_Type);
  const auto set_required = [](nb::handle self, bool required) {
    Tensor version = nb::cast<Tensor>(self);
    if (is_tensor(self.ptr()))
      write_through(self.ptr(), std::move(version.set_requires_grad(required, here())));
  };
  type.attr("requires_grad") =
      property(nb::cpp_function([](const Tensor& x) { return x.requires_grad(); }, nb::is_method()),
               nb::cpp_function(set_required, nb::is_method()), nb::none(),
               "Whether it is a leaf, or was computed from one. Set it to make a float tensor a leaf.");
  const auto clear = [](const Tensor& x, nb::handle value) {
    if (!value.is_none())
      refuse(PyExc_AttributeError, here().named("grad"), "a gradient can only be set to None");
    x.zero_grad();
  };
  type.attr("grad") = property(
      nb::cpp_function([](const Tensor& x) { return Named<"tarry.Tensor | None">{nb::cast(x.grad())}; },
                       nb::is_method()),
      nb::cpp_function(clear, nb::is_method(), "value"_a.none()), nb::none(),
      "What `backward` has added up for this leaf, or None.");
}

}  // namespace

void define_leaves(nb::module_&) {
  define_attributes();
  define_method(
      "backward", [](const Tensor& y, const Tensor& seed) { y.backward(seed, here()); },
      "seed"_a = nb::none(), "Adds this tensor's gradient to the `grad` of each leaf that it depends on.");
  define_method("zero_grad", [](const Tensor& x) { x.zero_grad(); }, "Forgets this leaf's `grad`.");
}

}  // namespace tarry::python
