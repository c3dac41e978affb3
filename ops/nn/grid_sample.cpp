// Sampling an image at a grid of points, and the grids of affine maps. A grid spans the image from -1 to 1,
// and gives each point's coordinates from the last axis to the first: x, y, z.

#include <algorithm>
#include <span>

#include "ops/composing.h"
#include "ops/nn/filters.h"
#include "tarry/nn.h"

namespace tarry::nn {
namespace {

/// Points are brought in to this distance, so that no weight is NaN.
constexpr double kFarthest = 0x1p30;

/// One of the pixels along one axis that each point reads.
struct GridTap {
  Tensor offset;  ///< In the flattened image.
  Tensor weight;  ///< Undefined for the nearest pixel.
  Tensor inside;  ///< Undefined unless pixels outside count as zeros.
};

/// One spatial axis of the image.
struct GridAxis {
  std::int64_t length;
  std::int64_t stride;
  DType index_dtype;
  const GridSampleOptions& options;

  std::vector<GridTap> taps(const Tensor& points) const {
    const Tensor finite = clip(where(isnan(points), -1, points), -kFarthest, kFarthest);
    const Tensor coordinates = (finite + 1) * (span() / 2) + start();
    if (options.mode == Interpolation::Nearest) return {tap(round(padded(detach(coordinates))), {})};
    // A cubic reaches past the edge even from inside, so it is each of its taps that is brought back.
    const bool is_cubic = options.mode == Interpolation::Cubic;
    std::vector<GridTap> all;
    for (const Tap& each : is_cubic ? taps_at(coordinates, {.kind = Filter::Cubic})
                                    : taps_at(padded(coordinates), {.kind = Filter::Linear})) {
      all.push_back(tap(is_cubic ? padded(each.pixel) : each.pixel, each.weight));
    }
    return all;
  }

 private:
  // The coordinate that -1 stands for, and the distance from there to 1.
  double start() const { return options.align_corners ? 0 : -0.5; }
  double span() const { return static_cast<double>(options.align_corners ? length - 1 : length); }

  /// Brings coordinates into the image, unless it is padded with zeros.
  Tensor padded(const Tensor& coordinates) const {
    if (options.padding_mode == GridPadding::Zeros) return coordinates;
    if (options.padding_mode == GridPadding::Border || length == 1) return clip(coordinates, 0, length - 1);
    // Reflection repeats every two spans, and is symmetric about the start.
    const Tensor from_start = coordinates - start();
    const Tensor periods = round(detach(from_start) / (2 * span()));
    return clip(abs(from_start - periods * (2 * span())) + start(), 0, length - 1);
  }

  GridTap tap(const Tensor& pixels, const Tensor& weight) const {
    return {clamped_index(pixels, length, index_dtype) * stride, weight,
            options.padding_mode == GridPadding::Zeros ? is_inside(pixels, length) : Tensor()};
  }
};

/// The weighted sum over the taps of `axes`, for one choice of taps along the axes before them.
Tensor blend(const Tensor& image, std::span<const std::vector<GridTap>> axes, const Tensor& offset = {},
             const Tensor& inside = {}) {
  if (axes.empty()) {
    const Tensor pixels = primitive::gather(image, offset, 2);
    return inside.defined() ? where(inside, pixels, false) : pixels;
  }
  Tensor result;
  for (const GridTap& tap : axes.front()) {
    Tensor term = blend(image, axes.subspan(1), offset.defined() ? offset + tap.offset : tap.offset,
                        inside.defined() ? inside & tap.inside : tap.inside);
    if (tap.weight.defined()) term = term * tap.weight;
    result = result.defined() ? result + term : term;
  }
  return result;
}

}  // namespace

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options, CallSite site) {
  const Call call(site, "grid_sample", x, grid);
  require_known(options.mode, Interpolation::Cubic, "mode of interpolation");
  require_known(options.padding_mode, GridPadding::Reflection, "padding mode");
  if (options.mode == Interpolation::NearestExact)
    reject(ErrorKind::Value, "the mode must be nearest, linear or cubic");
  require_min_rank(x, 3);
  require_float(grid.dtype());
  const int axes = x.ndim() - 2;
  if (grid.ndim() != x.ndim() || grid.shape(0) != x.shape(0) || grid.shape(-1) != axes) {
    reject(ErrorKind::Value, "shape {} needs a grid of {} axes and shape [{}, ..., {}], not {}", x.shape(),
           x.ndim(), x.shape(0), axes, grid.shape());
  }
  const bool is_nearest = options.mode == Interpolation::Nearest;
  const Tensor image = flatten(is_nearest ? x : widen(x), 2);
  if (image.shape(2) == 0) reject(ErrorKind::Value, "shape {} has nothing to sample", x.shape());
  const Tensor points = astype(flatten(grid, 1, axes), promote(working(x.dtype()), working(grid.dtype())));

  std::vector<std::vector<GridTap>> taps;
  std::int64_t stride = image.shape(2);
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t length = x.shape(2 + axis);
    stride /= length;
    const Tensor along = matrix_transpose(range_of(points, 2, axes - 1 - axis, 1));
    taps.push_back(GridAxis{length, stride, index_dtype(image.shape(2)), options}.taps(along));
  }
  Shape shape = grid.shape();
  shape.erase(axes + 1);
  shape.insert(1, x.shape(1));
  const Tensor result = primitive::reshape(blend(image, taps), shape);
  return is_nearest ? result : narrow(result, x);
}

Tensor affine_grid(const Tensor& theta, const Shape& size, bool align_corners, CallSite site) {
  const Call call(site, "affine_grid", theta);
  require_float(theta.dtype());
  check_shape(size);
  const int axes = size.rank() - 2;
  if (axes < 1) reject(ErrorKind::Value, "the size must be [batch, channels, ...], not {}", size);
  if (const Shape expected{size[0], axes, axes + 1}; theta.shape() != expected)
    reject(ErrorKind::Value, "the size {} needs matrices of shape {}, not {}", size, expected, theta.shape());

  const Tensor matrices = widen(theta);
  const auto column = [&](int index) {
    Selection selection(matrices.shape());
    selection.keep(0).pick(2, index);
    for (int axis = 0; axis < axes; ++axis) selection.broadcast();
    return primitive::view(matrices, selection.keep(1));
  };
  Tensor grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t length = size[2 + axis];
    const Tensor from_centre =
        astype(primitive::iota(length, theta.device()) * 2 - (length - 1), grid.dtype());
    const Tensor base = from_centre / (align_corners ? std::max<std::int64_t>(length - 1, 1) : length);
    grid = grid + column(axes - 1 - axis) * add_dims(base, 0, axes - axis);
  }
  return narrow(grid, theta);
}

}  // namespace tarry::nn
