#include "tarry/shaping.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "casters.h"
#include "tarry/creation.h"

namespace tarry::python {
namespace {

using Integers = std::vector<std::int64_t>;
using CountOrCuts = std::variant<std::int64_t, Integers>;

Sections sections_from(const CountOrCuts& given) {
  return std::visit([](const auto& either) { return Sections(either); }, given);
}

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
  return pad(x, widths, static_cast<PadMode>(choice(mode, {"constant", "reflect", "edge"}, site)), value,
             site);
}

void define_views(nb::module_& module) {
  // Views do not alias for writing, so no program can tell one from a copy.
  module.def(
      "reshape",
      [](const Tensor& x, const Shape& shape, std::optional<bool>) { return reshape(x, shape, here()); },
      "x"_a, "shape"_a, nb::kw_only(), "copy"_a = nb::none(),
      "The same elements in another shape. One size may be -1.");
  define_method(
      "reshape",
      [](const Tensor& x, const nb::args& sizes) {
        Shape shape;
        PyObject* const given = sizes.size() == 1 ? sizes[0].ptr() : sizes.ptr();
        if (!from_python(given, shape)) refuse_type(here().named("reshape"), "integers", given);
        return reshape(x, shape, here());
      },
      "shape"_a, "As `reshape`, with the sizes together or one by one.");
  module.def("flatten", located(flatten), "x"_a, "start"_a = 0, "end"_a = -1,
             "Merges the axes from `start` to `end`, inclusive.");
  module.def("squeeze", located(squeeze), "x"_a, "axis"_a = nb::none(),
             "Drops axes of size 1: by default all of them.");
  module.def("expand_dims", located(expand_dims), "x"_a, "axis"_a = 0,
             "Adds axes of size 1 at these places in the result.");
  module.def("broadcast_to", located(broadcast_to), "x"_a, "shape"_a, "`x` repeated to fill `shape`.");
  module.def("broadcast_like", located(broadcast_like), "x"_a, "other"_a,
             "`x` at the common shape of the two.");
  module.def("broadcast_shapes", located(broadcast_shapes), "a"_a, "b"_a, "The common shape of the two.");
  module.def(
      "broadcast_arrays",
      [](const nb::args& tensors) {
        return broadcast_arrays(tensors_from(tensors, "broadcast_arrays"), here());
      },
      "arrays"_a, "Each tensor at the common shape of them all.");

  module.def("permute_dims", located(permute_dims), "x"_a, "axes"_a,
             "Axis `i` of the result is axis `axes[i]` of `x`.");
  module.def("permute_inverse", located(permute_inverse), "x"_a, "axes"_a,
             "Undoes `permute_dims` with the same axes.");
  module.def("swap_axes", located(swap_axes), "x"_a, "a"_a, "b"_a, "Swaps two axes.");
  module.def("moveaxis", located(moveaxis), "x"_a, "source"_a, "destination"_a,
             "Moves axes, and keeps the others in order.");
  module.def("matrix_transpose", located(matrix_transpose), "x"_a, "Swaps the last two axes.");
  module.def("reverse_axes", located(reverse_axes), "x"_a, "Reverses the order of the axes.");
  module.def("flip", located(flip), "x"_a, "axis"_a = nb::none(),
             "Reverses the elements along axes: by default all.");
  module.def("fliplr", located(fliplr), "x"_a, "Reverses the elements along axis 1.");
  module.def("flipud", located(flipud), "x"_a, "Reverses the elements along axis 0.");
  module.def("roll", located(roll), "x"_a, "shift"_a, "axis"_a = nb::none(),
             "Rotates along each axis, or with none in row-major order.");
  module.def("diagonal", located(diagonal), "x"_a, "offset"_a = 0, "axis1"_a = -2, "axis2"_a = -1,
             "Diagonal `offset` of two axes, as the last axis of the result.");
}

void define_repeats(nb::module_& module) {
  module.def("tile", located(tile), "x"_a, "repetitions"_a,
             "Repeats whole blocks: `[1, 2]` twice is `[1, 2, 1, 2]`.");
  module.def("repeat_dim", located(repeat_dim), "x"_a, "axis"_a, "times"_a, "`tile` along one axis.");
  module.def("repeat", located(repeat), "x"_a, "repeats"_a, "axis"_a = nb::none(),
             "Repeats each element: `[1, 2]` twice is `[1, 1, 2, 2]`. A tensor of counts is read back.");
  module.def("unfold", located(unfold), "x"_a, "axis"_a, "size"_a, "step"_a,
             "`axis` becomes the windows, and `axis + 1` the place in the window.");
  module.def(
      "fold", located(fold), "x"_a, "axis"_a, "size"_a, "step"_a,
      "The adjoint of `unfold`: overlaps add and gaps are zero. `size` is the window's width, or 0 for any.");
  module.def("pad", pad_by, "x"_a, "widths"_a, "mode"_a = "constant", "value"_a = 0,
             "Pads by one width, one `(before, after)` pair, or a pair for each of the last axes.\n\n"
             "`mode` is 'constant', 'reflect' or 'edge'.");
  module.def("trim_zeros", located(trim_zeros), "x"_a, "trim"_a = "fb",
             "Drops zeros from the front ('f'), the back ('b') or both ends of a vector. Reads back.");
}

void define_joins(nb::module_& module) {
  module.def("concat", located(concat), "arrays"_a, "axis"_a.none() = 0,
             "Joins along an axis. With None, the tensors are flattened first.");
  module.def("stack", located(stack), "arrays"_a, "axis"_a = 0, "Joins along a new axis.");
  module.def("hstack", located(hstack), "arrays"_a, "Joins along axis 1, or vectors end to end.");
  module.def("vstack", located(vstack), "arrays"_a, "Joins along axis 0, with vectors as rows.");
  module.def("dstack", located(dstack), "arrays"_a, "Joins along axis 2.");

  module.def(
      "split",
      [](const Tensor& x, const CountOrCuts& sections, int axis) {
        return split(x, sections_from(sections), axis, here());
      },
      "x"_a, "sections"_a, "axis"_a = 0,
      "Splits into a number of equal sections, or before each of some places.");
  const auto define_split = [&](const char* name, decltype(&hsplit) op, const char* doc) {
    module.def(
        name,
        [op](const Tensor& x, const CountOrCuts& sections) { return op(x, sections_from(sections), here()); },
        "x"_a, "sections"_a, doc);
  };
  define_split("hsplit", hsplit, "`split` along axis 1, or along a vector.");
  define_split("vsplit", vsplit, "`split` along axis 0.");
  define_split("dsplit", dsplit, "`split` along axis 2.");
  module.def("chunk", located(chunk), "x"_a, "chunks"_a, "axis"_a = 0,
             "At most `chunks` pieces of one size, but for a shorter last one.");
  module.def(
      "unstack", [](const Tensor& x, int axis) { return tuple_of(unstack(x, axis, here())); }, "x"_a,
      "axis"_a = 0, "The slices along an axis.");
}

}  // namespace

void define_shaping(nb::module_& module) {
  define_views(module);
  define_repeats(module);
  define_joins(module);
}

}  // namespace tarry::python
