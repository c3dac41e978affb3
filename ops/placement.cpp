// Reads and writes a view that is known only by its strides.

#include <algorithm>
#include <limits>

#include "ops/composing.h"
#include "tarry/aliasing.h"
#include "tarry/indexing.h"

namespace tarry {
namespace {

/// The dimensions that are longer than 1, from the smallest stride up.
Shape by_stride(const Shape& shape, const Placement& placement) {
  Shape dims;
  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (shape[dim] > 1) dims.push_back(dim);
  }
  std::ranges::sort(dims, {},
                    [&](std::int64_t dim) { return std::abs(placement.strides[static_cast<int>(dim)]); });
  return dims;
}

/// The view as a slice of a base of shape `base`, if each of its dimensions moves along one of its own.
std::optional<Selection> as_slice(const Shape& base, const Shape& shape, const Placement& placement) {
  const Shape base_strides = dense_strides(base);
  Selection selection(base);
  for (int along = 0; along < base.rank(); ++along)
    selection.pick(along, placement.offset / base_strides[along] % base[along]);
  for (int dim = 0; dim < shape.rank(); ++dim) {
    const std::int64_t stride = placement.strides[dim];
    if (shape[dim] == 1 || stride == 0) {
      selection.broadcast(shape[dim]);
      continue;
    }
    int along = 0;
    while (along < base.rank() && (base[along] == 1 || stride % base_strides[along] != 0)) ++along;
    if (along == base.rank() || !selection.moving_along(along).empty()) return std::nullopt;
    const std::int64_t step = stride / base_strides[along];
    const std::int64_t last = selection.map.start[along] + (shape[dim] - 1) * step;
    if (last < 0 || last >= base[along]) return std::nullopt;
    if (shape[dim] < base[along]) {
      selection.range(along, 0, shape[dim], step);
    } else {
      step > 0 ? selection.keep(along) : selection.pick(along, 0).flip(along);
    }
  }
  return selection;
}

/// A shape for the base that has as many of the view's strides as divide each other. For 12 elements and
/// strides [6, 1], it is [2, 6].
Shape shape_with_strides(std::int64_t elements, const Shape& shape, const Placement& placement) {
  Shape base;
  const Shape dims = by_stride(shape, placement);
  for (int place = dims.rank() - 1; place >= 0 && base.rank() < kMaxRank - 1; --place) {
    const std::int64_t stride = std::abs(placement.strides[static_cast<int>(dims[place])]);
    if (stride <= 1 || elements % stride != 0) continue;
    base.push_back(elements / stride);
    elements = stride;
  }
  base.push_back(elements);
  return base;
}

/// The view as a slice of the base, or of a reshape of it.
std::optional<Selection> slice_of(const Tensor& base, const Shape& shape, const Placement& placement) {
  if (auto selection = as_slice(base.shape(), shape, placement)) return selection;
  return as_slice(shape_with_strides(base.size(), shape, placement), shape, placement);
}

Tensor reshaped(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? unchanged(x) : primitive::reshape(x, shape);
}

/// Each element's place in the base, for a view that is no slice.
Tensor places_in_base(const Shape& shape, const Placement& placement, Device device) {
  Tensor places = primitive::constant(shape, placement.offset, DType::Int64, device);
  for (int dim = 0; dim < shape.rank(); ++dim)
    places = places + positions(places, dim) * placement.strides[dim];
  return places;
}

Tensor written(const Tensor& base, const Placement& placement, const Tensor& value) {
  if (value.size() == base.size() && placement.is_row_major) return reshaped(value, base.shape());
  const auto selection = slice_of(base, value.shape(), placement);
  return reshaped(selection ? primitive::update(reshaped(base, selection->source), value, *selection)
                            : put(kAssign, flatten(base),
                                  places_in_base(value.shape(), placement, base.device()), value, 0),
                  base.shape());
}

}  // namespace

std::pair<std::int64_t, std::int64_t> reach_of(const Shape& shape, const Placement& placement) {
  std::pair ends(placement.offset, placement.offset);
  for (int dim = 0; dim < shape.rank(); ++dim) {
    const std::int64_t span = (shape[dim] - 1) * placement.strides[dim];
    (span < 0 ? ends.first : ends.second) += span;
  }
  return ends;
}

bool repeats_elements(const Shape& shape, const Placement& placement) {
  std::int64_t reached = 0;
  for (const std::int64_t dim : by_stride(shape, placement)) {
    const std::int64_t stride = std::abs(placement.strides[static_cast<int>(dim)]);
    if (stride <= reached) return true;
    reached += stride * (shape[static_cast<int>(dim)] - 1);
  }
  return false;
}

bool may_overlap(const Shape& a_shape, const Placement& a, const Shape& b_shape, const Placement& b) {
  // Places are compared modulo each stride in turn, which tells apart columns as well as rows.
  const auto apart_modulo = [&](std::int64_t period) {
    const auto within_period = [&](const Shape& shape, Placement placement) {
      for (std::int64_t& stride : placement.strides) stride = stride % period == 0 ? 0 : stride;
      const auto [first, last] = reach_of(shape, placement);
      return std::pair(first % period, first % period + last - first);
    };
    const auto [a_first, a_last] = within_period(a_shape, a);
    const auto [b_first, b_last] = within_period(b_shape, b);
    return std::max(a_last, b_last) < period && (a_last < b_first || b_last < a_first);
  };
  return !apart_modulo(std::numeric_limits<std::int64_t>::max()) &&
         std::ranges::none_of(
             a.strides, [&](std::int64_t stride) { return stride != 0 && apart_modulo(std::abs(stride)); });
}

Tensor read_placed(const Tensor& base, const Shape& shape, const Placement& placement, CallSite site) {
  const Call call(site, "view", base);
  if (shape.elements() == base.size() && placement.is_row_major) return reshaped(base, shape);
  if (const auto selection = slice_of(base, shape, placement))
    return primitive::view(reshaped(base, selection->source), *selection);
  return take(flatten(base), places_in_base(shape, placement, base.device()), 0);
}

void write_placed(Tensor& base, const Placement& placement, const Tensor& value, CallSite site) {
  const Call call(site, "assign", base, value);
  rebind(base, written(base, placement, value));
}

Tensor base_around(const Tensor& view, const Placement& placement, CallSite site) {
  const Call call(site, "view", view);
  // The base's size is a multiple of the largest stride, so that the view is a slice of a reshape of it.
  std::int64_t period = 1;
  for (const std::int64_t dim : by_stride(view.shape(), placement))
    period = std::max(period, std::abs(placement.strides[static_cast<int>(dim)]));
  const std::int64_t elements = (reach_of(view.shape(), placement).second / period + 1) * period;
  return written(primitive::constant({elements}, 0, view.dtype(), view.device()), placement, view);
}

}  // namespace tarry
