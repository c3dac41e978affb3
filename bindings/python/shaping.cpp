#include "tarry/shaping.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "casters.h"
#include "tarry/creation.h"

namespace tarry::python {
namespace {

/// One width for every side, one pair for every axis, or a pair for each of the last axes.
using WidthPair = std::array<std::int64_t, 2>;
using Widths = std::variant<std::int64_t, WidthPair, std::vector<WidthPair>>;

Tensor pad_by(const Tensor& x, const Widths& given, std::string_view mode, Scalar value) {
  const CallSite site = here().named("pad");
  std::vector<PadWidth> widths;
  if (const auto* const width = std::get_if<0>(&given)) widths.assign(x.ndim(), {*width, *width});
  if (const auto* const pair = std::get_if<1>(&given)) widths.assign(x.ndim(), {(*pair)[0], (*pair)[1]});
  if (const auto* const pairs = std::get_if<2>(&given)) {
    for (const auto& [before, after] : *pairs) widths.push_back({before, after});
  }
  return pad(x, widths, static_cast<PadMode>(choice(mode, {"constant", "reflect", "edge", "wrap"}, site)),
             value, site);
}

void define_repeats(nb::module_& module) {
  module.def("tile", located(tile), "x"_a, "repetitions"_a,
             "Repeats whole blocks: `[1, 2]` twice is `[1, 2, 1, 2]`.");
  module.def("repeat_dim", located(repeat_dim), "x"_a, "axis"_a, "times"_a, "`tile` along one axis.");
  module.def("repeat", located(repeat), "x"_a, "repeats"_a, "axis"_a = nb::none(),
             "Repeats each element: `[1, 2]` twice is `[1, 1, 2, 2]`. A tensor of counts is read back.");
  module.def(
      "fold", located(fold), "x"_a, "axis"_a, "size"_a, "step"_a,
      "The adjoint of `unfold`: overlaps add and gaps are zero. `size` is the window's width, or 0 for any.");
  module.def("pad", pad_by, "x"_a, "widths"_a, "mode"_a = "constant", "value"_a = 0,
             "Pads by one width, one `(before, after)` pair, or a pair for each of the last axes.\n\n"
             "`mode` is 'constant', 'reflect', 'edge' or 'wrap'.");
}

void define_joins(nb::module_& module) {
  module.def("concat", located(concat), "arrays"_a, "axis"_a.none() = 0,
             "Joins along an axis. With None, the tensors are flattened first.");
  module.def("stack", located(stack), "arrays"_a, "axis"_a = 0, "Joins along a new axis.");
  module.def("hstack", located(hstack), "arrays"_a, "Joins along axis 1, or vectors end to end.");
  module.def("vstack", located(vstack), "arrays"_a, "Joins along axis 0, with vectors as rows.");
  module.def("dstack", located(dstack), "arrays"_a, "Joins along axis 2.");
}

}  // namespace

void define_shaping(nb::module_& module) {
  module.def("flatten", located(flatten), "x"_a, "start"_a = 0, "end"_a = -1,
             "Merges the axes from `start` to `end`, inclusive. It is a copy, as in NumPy.");
  module.def("broadcast_shapes", located(broadcast_shapes), "a"_a, "b"_a, "The common shape of the two.");
  module.def("roll", located(roll), "x"_a, "shift"_a, "axis"_a = nb::none(),
             "Rotates along each axis, or with none in row-major order.");
  define_repeats(module);
  define_joins(module);
}

}  // namespace tarry::python
