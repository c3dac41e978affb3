// The functions whose results alias their argument.

#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "casters.h"
#include "tarry/shaping.h"
#include "views.h"

namespace tarry::python {
namespace {

/// An argument that is a tensor of Python's, or was made one.
struct Viewed {
  nb::object tensor;
};

}  // namespace
}  // namespace tarry::python

template <>
struct nanobind::detail::type_caster<tarry::python::Viewed> {
  NB_TYPE_CASTER(tarry::python::Viewed, const_name("tarry._TensorLike"))

  bool from_python(handle source, uint32_t, cleanup_list*) {
    using namespace tarry::python;
    tarry::Tensor converted;
    if (!is_tensor(source.ptr()) &&
        (source.is_none() || !tarry::python::from_python(source.ptr(), converted)))
      return false;
    value.tensor = is_tensor(source.ptr()) ? borrow(source) : checked(wrap(std::move(converted)));
    return true;
  }
};

namespace tarry::python {
namespace {

using View = Named<"tarry.Tensor">;
using Views = Named<"list[tarry.Tensor]">;

View wrap_all(const ViewMaker& maker, Tensor view) { return {maker.wrap(std::move(view))}; }

/// The rows of a vector are copies of its elements, as in NumPy.
Views wrap_all(const ViewMaker& maker, std::vector<Tensor> views) {
  nb::list wrapped;
  for (Tensor& view : views)
    wrapped.append(view.ndim() == 0 ? wrap_element(std::move(view)) : maker.wrap(std::move(view)));
  return {wrapped};
}

auto views_of(const Viewed& x, const auto& make) {
  const ViewMaker maker(x.tensor.ptr());
  return wrap_all(maker, make(maker.value));
}

/// As `located`, for a function that gives views of its first argument.
template <class Result, class... Parameters>
auto aliasing(Result (*function)(const Tensor&, Parameters...)) {
  return [function]<std::size_t... kPlace>(std::index_sequence<kPlace...>) {
    return [function](const Viewed& x, std::tuple_element_t<kPlace, std::tuple<Parameters...>>... arguments) {
      return views_of(x,
                      [&](const Tensor& value) { return function(value, std::move(arguments)..., here()); });
    };
  }(std::make_index_sequence<sizeof...(Parameters) - 1>());
}

View reshape_view(const Viewed& x, const Shape& shape, std::optional<bool> copy) {
  const CallSite site = here().named("reshape");
  if (copy == true) return {checked(wrap(reshape(snapshot(handle_of(x.tensor.ptr()), site), shape, site)))};
  View view = views_of(x, [&](const Tensor& value) { return reshape(value, shape, site); });
  if (copy == false && family_of(view.object.ptr()) == nullptr && handle_of(view.object.ptr()).size() > 0)
    refuse(PyExc_ValueError, site, "no view of this tensor has that shape, and copy is False");
  return view;
}

using Integers = std::vector<std::int64_t>;
using CountOrCuts = std::variant<std::int64_t, Integers>;

Sections sections_from(const CountOrCuts& given) {
  return std::visit([](const auto& either) { return Sections(either); }, given);
}

void define_rearrangements(nb::module_& module) {
  module.def("reshape", reshape_view, "x"_a, "shape"_a, nb::kw_only(), "copy"_a = nb::none(),
             "The same elements in another shape. One size may be -1. It is a view where NumPy's would be.");
  define_method(
      "reshape",
      [](const Viewed& x, const nb::args& sizes) {
        Shape shape;
        PyObject* const given = sizes.size() == 1 ? sizes[0].ptr() : sizes.ptr();
        if (!from_python(given, shape)) refuse_type(here().named("reshape"), "integers", given);
        return reshape_view(x, shape, std::nullopt);
      },
      "shape"_a, "As `reshape`, with the sizes together or one by one.");
  module.def("squeeze", aliasing(squeeze), "x"_a, "axis"_a = nb::none(),
             "Drops axes of size 1: by default all of them.");
  module.def("expand_dims", aliasing(expand_dims), "x"_a, "axis"_a = 0,
             "Adds axes of size 1 at these places in the result.");
  module.def("broadcast_to", aliasing(broadcast_to), "x"_a, "shape"_a, "`x` repeated to fill `shape`.");
  module.def("broadcast_like", aliasing(broadcast_like), "x"_a, "other"_a,
             "`x` at the common shape of the two.");
  module.def(
      "broadcast_arrays",
      [](const nb::args& tensors) {
        const std::vector<Tensor> values = tensors_from(tensors, "broadcast_arrays");
        const std::vector<Tensor> common = broadcast_arrays(values, here());
        nb::list views;
        for (const nb::handle each : tensors)
          views.append(aliasing(broadcast_to)(nb::cast<Viewed>(each), common.front().shape()).object);
        return Views{views};
      },
      "arrays"_a, "Each tensor at the common shape of them all.");

  module.def("permute_dims", aliasing(permute_dims), "x"_a, "axes"_a,
             "Axis `i` of the result is axis `axes[i]` of `x`.");
  module.def("permute_inverse", aliasing(permute_inverse), "x"_a, "axes"_a,
             "Undoes `permute_dims` with the same axes.");
  module.def("swap_axes", aliasing(swap_axes), "x"_a, "a"_a, "b"_a, "Swaps two axes.");
  module.def("moveaxis", aliasing(moveaxis), "x"_a, "source"_a, "destination"_a,
             "Moves axes, and keeps the others in order.");
  module.def("matrix_transpose", aliasing(matrix_transpose), "x"_a, "Swaps the last two axes.");
  module.def("reverse_axes", aliasing(reverse_axes), "x"_a, "Reverses the order of the axes.");
  module.def("flip", aliasing(flip), "x"_a, "axis"_a = nb::none(),
             "Reverses the elements along axes: by default all.");
  module.def("fliplr", aliasing(fliplr), "x"_a, "Reverses the elements along axis 1.");
  module.def("flipud", aliasing(flipud), "x"_a, "Reverses the elements along axis 0.");
  module.def("diagonal", aliasing(diagonal), "x"_a, "offset"_a = 0, "axis1"_a = -2, "axis2"_a = -1,
             "Diagonal `offset` of two axes, as the last axis of the result.");
}

void define_pieces(nb::module_& module) {
  module.def("unfold", aliasing(unfold), "x"_a, "axis"_a, "size"_a, "step"_a,
             "`axis` becomes the windows, and `axis + 1` the place in the window.");
  module.def("trim_zeros", aliasing(trim_zeros), "x"_a, "trim"_a = "fb",
             "Drops zeros from the front ('f'), the back ('b') or both ends of a vector. Reads back.");

  module.def(
      "split",
      [](const Viewed& x, const CountOrCuts& sections, int axis) {
        return views_of(
            x, [&](const Tensor& value) { return split(value, sections_from(sections), axis, here()); });
      },
      "x"_a, "sections"_a, "axis"_a = 0,
      "Splits into a number of equal sections, or before each of some places.");
  const auto define_split = [&](const char* name, decltype(&hsplit) op, const char* doc) {
    module.def(
        name,
        [op](const Viewed& x, const CountOrCuts& sections) {
          return views_of(x, [&](const Tensor& value) { return op(value, sections_from(sections), here()); });
        },
        "x"_a, "sections"_a, doc);
  };
  define_split("hsplit", hsplit, "`split` along axis 1, or along a vector.");
  define_split("vsplit", vsplit, "`split` along axis 0.");
  define_split("dsplit", dsplit, "`split` along axis 2.");
  module.def("chunk", aliasing(chunk), "x"_a, "chunks"_a, "axis"_a = 0,
             "At most `chunks` pieces of one size, but for a shorter last one.");
  module.def(
      "unstack",
      [](const Viewed& x, int axis) {
        return Named<"tuple[tarry.Tensor, ...]">{
            nb::tuple(views_of(x, [&](const Tensor& value) { return unstack(value, axis, here()); }).object)};
      },
      "x"_a, "axis"_a = 0, "The slices along an axis.");
}

}  // namespace

void define_view_functions(nb::module_& module) {
  define_rearrangements(module);
  define_pieces(module);
}

}  // namespace tarry::python
