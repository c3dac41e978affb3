// Reductions, scans and products.

#include "tarry/reductions.h"

#include "precision.h"
#include "tarry/products.h"

namespace tarry::python {
namespace {

using Reduction = Tensor (*)(const Tensor&, const Axes&, bool, CallSite);
using TypedReduction = Tensor (*)(const Tensor&, const Axes&, bool, DType, CallSite);

void define_reduction(nb::module_& module, const char* name, Reduction op, const char* doc) {
  module.def(name, located(op), "x"_a, "axis"_a = nb::none(), nb::kw_only(), "keepdims"_a = false, doc);
}

void define_typed_reduction(nb::module_& module, const char* name, Reduction op, TypedReduction typed) {
  nb::delattr(module, name);
  module.def(
      name,
      [op, typed](const Tensor& x, const Axes& axes, std::optional<DType> dtype, bool keepdims) {
        return dtype ? typed(x, axes, keepdims, *dtype, here()) : op(x, axes, keepdims, here());
      },
      "x"_a, "axis"_a = nb::none(), nb::kw_only(), "dtype"_a = nb::none(), "keepdims"_a = false,
      "Over one axis, several or all. Without a `dtype`, integers are 64 bits wide.");
}

void define_scans(nb::module_& module) {
  const auto define = [&](const char* name, decltype(&cumulative_sum) op, const char* doc) {
    module.def(name, located(op), "x"_a, "axis"_a = nb::none(), nb::kw_only(), "dtype"_a = nb::none(),
               "include_initial"_a = false, doc);
  };
  define("cumulative_sum", cumulative_sum, "The running sum. A vector needs no axis.");
  define("cumulative_prod", cumulative_prod, "The running product. A vector needs no axis.");
  module.def("cummax", located(cummax), "x"_a, "axis"_a = -1, "The running maximum.");
  module.def("cummin", located(cummin), "x"_a, "axis"_a = -1, "The running minimum.");
  module.def("logcumsumexp", located(logcumsumexp), "x"_a, "axis"_a = -1, "The running `logsumexp`.");
  module.def("diff", together<Integers::Follow>(located(diff)), "x"_a, nb::kw_only(), "axis"_a = -1,
             "n"_a = 1, "prepend"_a = nb::none(), "append"_a = nb::none(),
             "Differences of neighbours, `n` times over.");
}

Tensor contract(const Tensor& a, const Tensor& b, nb::handle axes) {
  const CallSite site = here().named("tensordot");
  int count = 0;
  if (nb::try_cast(axes, count)) return tensordot(a, b, count, site);
  Shape a_axes;
  Shape b_axes;
  if (PySequence_Check(axes.ptr()) == 0 || nb::len(axes) != 2 ||
      !from_python(nb::object(axes[0]).ptr(), a_axes) || !from_python(nb::object(axes[1]).ptr(), b_axes)) {
    refuse_type(site, "a count or two sequences of axes", axes.ptr());
  }
  return tensordot(a, b, a_axes, b_axes, site);
}

void define_products(nb::module_& module) {
  module.def("tensordot", together<Integers::Follow>(contract), "x1"_a, "x2"_a, "axes"_a = 2,
             "Sums over the last `axes` axes of `x1` and the first of `x2`, or over two sequences of axes.");
  module.def("vecdot", together<Integers::Follow>(located(vecdot)), "x1"_a, "x2"_a, "axis"_a = -1,
             "The dot product along an axis.");
  module.def("outer", together<Integers::Follow>(located(outer)), "x1"_a, "x2"_a,
             "The product of each pair from two vectors.");
  module.def("trace", located(trace), "x"_a, "offset"_a = 0,
             "The sum of diagonal `offset` of the last two axes.");
  module.def(
      "einsum",
      [](std::string_view equation, const nb::args& operands) {
        return einsum(equation, tensors_from(operands, "einsum"), here());
      },
      "equation"_a, "operands"_a, "As NumPy's. Operands are contracted from left to right.");
}

}  // namespace

void define_reductions(nb::module_& module) {
#define TARRY_ROW(name) define_reduction(module, #name, name, "`" #name "` over one axis, several or all.");
  TARRY_REDUCTIONS(TARRY_ROW)
#undef TARRY_ROW
  define_typed_reduction(module, "sum", sum, sum);
  define_typed_reduction(module, "prod", prod, prod);

  const auto define_deviation = [&](const char* name, decltype(&var) op, const char* doc) {
    module.def(name, located(op), "x"_a, "axis"_a = nb::none(), nb::kw_only(), "correction"_a = 0.0,
               "keepdims"_a = false, doc);
  };
  define_deviation("var", var, "The squared deviations from the mean, over their count less `correction`.");
  define_deviation("std", stddev, "The square root of `var`.");
  module.def("norm", located(norm), "x"_a, "p"_a = 2.0, "axis"_a = nb::none(), "keepdims"_a = false,
             "The vector norm for any `p`, with 0 and the infinities.");
  module.def("sum_to_shape", located(sum_to_shape), "x"_a, "shape"_a,
             "Sums away extra leading axes, and then runs of neighbours.");
  define_scans(module);
  define_products(module);
}

}  // namespace tarry::python
