#include "ops/nn/resampling.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/composing.h"
#include "ops/spare_dims.h"
#include "tarry/indexing.h"

namespace tarry::nn {
namespace {

// These two take a double or a tensor, so that the host can tell what the graph would compute.

template <class Number>
Number coordinate_of(const Number& pixel, const Placement& placement) {
  return (pixel + placement.offset) * placement.step.numerator / placement.step.denominator + placement.shift;
}

template <class Number>
Number nearest_pixel(const Number& coordinate, Rounding rounding) {
  using std::ceil;
  using std::floor;
  if (rounding == Rounding::Down) return floor(coordinate);
  if (rounding == Rounding::Up) return ceil(coordinate);
  return rounding == Rounding::HalfDown ? ceil(coordinate - 0.5) : floor(coordinate + 0.5);
}

/// Whether the result is just each of `length` pixels, the same number of times.
bool only_repeats(const Resampling& axis, std::int64_t length) {
  if (length == 0 || axis.count % length != 0) return false;
  const auto times = static_cast<double>(axis.count) / static_cast<double>(length);
  if (axis.placement.step.numerator * times != axis.placement.step.denominator) return false;
  // The coordinates rise by 1 in each run of copies, so the first run decides.
  const double first = coordinate_of(0.0, axis.placement);
  const double last = coordinate_of(times - 1, axis.placement);
  if (axis.filter.kind != Filter::Nearest) return first == 0 && last == 0 && axis.filter.stretch <= 1;
  return nearest_pixel(first, axis.filter.rounding) == 0 && nearest_pixel(last, axis.filter.rounding) == 0;
}

/// A vector, or a matrix whose first axis is new, laid along `dim` of `x`.
Tensor laid_along(const Tensor& values, const Tensor& x, int dim) {
  return add_dims(values, dim, x.ndim() - 1 - dim);
}

Tensor indices_into(const Tensor& x, int dim, const Tensor& pixels) {
  return clamped_index(pixels, x.shape(dim), index_dtype(x.shape(dim)));
}

/// What each coordinate reads. Both are `[taps, coordinates]`, so each is one small kernel.
struct TapTable {
  Tensor indices;
  Tensor weights;
};

TapTable tap_table(const Tensor& x, int dim, const Tensor& coordinates, const Filter& filter) {
  const double stretch = std::max(filter.stretch, 1.0);
  const std::int64_t reach = whole_pixels(std::ceil(filter.radius() * stretch));
  const Tensor pixels =
      floor(coordinates) + add_dims(primitive::iota(2 * reach, x.device()) - (reach - 1), 0, 1);
  Tensor weights = filter.weight_at(abs(pixels - coordinates) / stretch);
  if (filter.excludes_outside) weights = where(is_inside(pixels, x.shape(dim)), weights, 0);
  if (filter.excludes_outside || stretch > 1) {
    const Tensor total = sum(weights, 0, true);
    weights = weights / where(total == 0, 1, total);
  }
  return {indices_into(x, dim, pixels), astype(weights, x.dtype())};
}

/// A sum with a term for each tap, which is elementwise and so fuses with its neighbours.
Tensor add_taps(const Tensor& x, int dim, const TapTable& table) {
  const auto term = [&](std::int64_t tap) {
    return take(x, table.indices[tap], dim) * laid_along(table.weights[tap], x, dim);
  };
  Tensor result = term(0);
  for (std::int64_t tap = 1; tap < table.indices.shape(0); ++tap) result = result + term(tap);
  return result;
}

/// The same as a reduction, for a stretched filter, whose number of taps depends on the sizes.
Tensor reduce_taps(const Tensor& x, int dim, const TapTable& table) {
  if (!has_spare_dims(x.ndim(), 1))
    return with_merged_sides(x, dim, [&](const Tensor& y) { return reduce_taps(y, 1, table); });
  return sum(take(x, table.indices, dim) * laid_along(table.weights, x, dim), dim);
}

Tensor resample_axis(const Tensor& x, const Resampling& axis) {
  if (const std::int64_t length = x.shape(axis.dim); only_repeats(axis, length))
    return axis.count == length ? unchanged(x) : repeat(x, axis.count / length, axis.dim);
  const Tensor pixels = astype(primitive::iota(axis.count, x.device()), DType::Float64);
  return sample_along(x, axis.dim, coordinate_of(pixels, axis.placement), axis.filter);
}

}  // namespace

Ratio Ratio::behind(double number, double epsilon) {
  // The convergents of its continued fraction. Their parts stay small enough for exact products with indices.
  constexpr double kLargestPart = 0x1p24;
  Ratio before{0, 1};
  Ratio latest{1, 0};
  for (double rest = number; std::max(latest.numerator, latest.denominator) < kLargestPart;) {
    const double whole = std::floor(rest);
    before = std::exchange(latest, {whole * latest.numerator + before.numerator,
                                    whole * latest.denominator + before.denominator});
    if (std::abs(latest.value() - number) <= number * epsilon / 2) return latest;
    rest = 1 / (rest - whole);
  }
  return {number, 1};
}

Tensor resample(const Tensor& x, List<Resampling> axes) {
  // Axes shrink before any grows. Reading along the last axis is dearest, so that comes where the tensor is
  // smallest.
  std::vector<Resampling> in_order(axes.begin(), axes.end());
  std::ranges::sort(in_order, {}, [&](const Resampling& axis) {
    return axis.count < x.shape()[axis.dim] ? axis.dim : 2 * kMaxRank - axis.dim;
  });
  Tensor result = unchanged(x);
  for (const Resampling& axis : in_order) result = resample_axis(result, axis);
  return result;
}

Tensor sample_along(const Tensor& x, int dim, const Tensor& coordinates, const Filter& filter) {
  if (coordinates.size() == 0) return range_of(x, dim, 0, 0);
  if (x.shape(dim) == 0)
    reject(ErrorKind::Value, "axis {} of shape {} has nothing to sample", dim, x.shape());
  if (filter.kind == Filter::Nearest)
    return take(x, indices_into(x, dim, nearest_pixel(coordinates, filter.rounding)), dim);
  if (filter.stretch > 1) return reduce_taps(x, dim, tap_table(x, dim, coordinates, filter));
  // Past an edge, a linear filter gives the edge itself. With the coordinate moved there, it does so exactly.
  const Tensor within = filter.kind == Filter::Linear ? clip(coordinates, 0, x.shape(dim) - 1) : coordinates;
  return add_taps(x, dim, tap_table(x, dim, within, filter));
}

std::int64_t whole_pixels(double length) {
  if (!(length >= 0 && length < 0x1p53)) reject(ErrorKind::Value, "an axis cannot have {} elements", length);
  return static_cast<std::int64_t>(length);
}

}  // namespace tarry::nn
