// A tensor as a leaf: `requires_grad`, `grad` and `backward`.

#include "precision.h"
#include "views.h"

namespace tarry::python {
namespace {

void set_required(nb::handle self, bool required) {
  Tensor handle = nb::cast<Tensor>(self);
  if (is_tensor(self.ptr()) && required != handle.requires_grad())
    retrack(self.ptr(), std::move(handle.set_requires_grad(required, here())));
}

void set_gradient(const Tensor& leaf, nb::handle value) {
  const CallSite site = here().named("grad");
  const Tensor gradient = value.is_none() ? Tensor() : nb::cast<Tensor>(value);
  // `w.grad *= 2` has written it already.
  const Tensor present = leaf.grad();
  if (gradient.defined() && present.defined() && is_same_version(gradient, present)) return;
  leaf.set_grad(gradient, site);
  disown_gradient(leaf);
}

}  // namespace

void define_leaves(nb::module_&) {
  const nb::handle type(tensor_type);
  const nb::handle property(&PyProperty_Type);
  type.attr("requires_grad") =
      property(nb::cpp_function([](const Tensor& x) { return x.requires_grad(); }, nb::is_method()),
               nb::cpp_function(set_required, nb::is_method()), nb::none(),
               "Whether it is a leaf, or was computed from one. Set it to make a float tensor a leaf.");
  type.attr("grad") =
      property(nb::cpp_function([](const Tensor& x) { return Named<"tarry.Tensor | None">{gradient_of(x)}; },
                                nb::is_method()),
               nb::cpp_function(set_gradient, nb::is_method(), "value"_a.none()), nb::none(),
               "What `backward` has added up for this leaf, or None. It can be written to, and replaced.");
  define_method("backward", together([](const Tensor& y, const Tensor& seed) {
                  y.backward(seed, here());
                  refresh_gradients();
                }),
                "seed"_a = nb::none(),
                "Adds this tensor's gradient to the `grad` of each leaf that it depends on.");
  define_method(
      "zero_grad", [](const Tensor& x) { set_gradient(x, nb::none()); }, "Forgets this leaf's `grad`.");
}

}  // namespace tarry::python
