// Resize, its older name Upsample, GridSample and AffineGrid.

#include "ops/nn/resampling.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "runtime/float_mode.h"
#include "tarry/nn.h"

namespace tarry::onnx {
namespace {

using nn::Filter;
using nn::Placement;
using nn::Ratio;
using nn::Rounding;

/// Blending weighs pixels in a float that holds them, and `blended_to` rounds the result back.
Tensor to_blend(const Tensor& x) {
  return !is_float(x.dtype()) && size_of(x.dtype()) > 2 ? astype(x, DType::Float64) : widen(x);
}
Tensor blended_to(DType dtype, const Tensor& result) {
  return astype(is_float(dtype) || !is_float(result.dtype()) ? result : round(result), dtype);
}

/// What becomes of one axis.
struct Scaling {
  int dim;
  std::int64_t length;  ///< Of the input.
  std::int64_t count;   ///< Of the result.
  Ratio scale;          ///< It may differ from `count / length`, since `count` is rounded.
};

Shape resized_dims(const Invocation& node, const Shape& shape) {
  const std::span<const std::int64_t> axes = node.attributes.integers("axes");
  check_rank(std::ssize(axes));
  if (!axes.empty()) return dim_list(Shape(axes), shape);
  Shape all;
  for (int dim = 0; dim < shape.rank(); ++dim) all.push_back(dim);
  return all;
}

void require_for_each_axis(std::size_t count, const Shape& dims, const char* what) {
  if (std::cmp_not_equal(count, dims.rank()))
    reject(ErrorKind::Value, "it has {} {} for {} axes", count, what, dims.rank());
}

std::vector<Scaling> by_scales(const Shape& shape, const Shape& dims, std::span<const double> scales) {
  require_for_each_axis(scales.size(), dims, "scales");
  std::vector<Scaling> scalings;
  for (int place = 0; place < dims.rank(); ++place) {
    const double scale = scales[place];
    if (!(scale > 0 && std::isfinite(scale)))
      reject(ErrorKind::Value, "a scale must be positive and finite, not {}", scale);
    const int dim = static_cast<int>(dims[place]);
    // The product is rounded as the scale was, so that 0.7 of 10 pixels is 7.
    const double product = static_cast<double>(shape[dim]) * scale;
    scalings.push_back({dim, shape[dim],
                        nn::whole_pixels(product < 0x1p24 ? static_cast<float>(product) : product),
                        Ratio::behind(scale, std::numeric_limits<float>::epsilon())});
  }
  return scalings;
}

std::vector<Scaling> by_sizes(const Attributes& attributes, const Shape& shape, const Shape& dims,
                              std::span<const std::int64_t> sizes) {
  require_for_each_axis(sizes.size(), dims, "sizes");
  std::vector<Scaling> scalings;
  for (int place = 0; place < dims.rank(); ++place) {
    require_at_least(sizes[place], 0, "each size");
    const int dim = static_cast<int>(dims[place]);
    scalings.push_back(
        {dim, shape[dim], sizes[place], shape[dim] > 0 ? Ratio::of(sizes[place], shape[dim]) : Ratio{}});
  }
  enum Policy : std::uint8_t { Stretch, NotLarger, NotSmaller };
  const int policy = attributes.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == Stretch) return scalings;
  const auto [least, most] =
      std::ranges::minmax(scalings, {}, [](const Scaling& axis) { return axis.scale.value(); });
  const Ratio common = policy == NotLarger ? least.scale : most.scale;
  for (Scaling& axis : scalings) {
    axis.scale = common;
    axis.count =
        nn::whole_pixels(static_cast<double>(axis.length) * common.numerator / common.denominator + 0.5);
  }
  return scalings;
}

enum class Transformation : std::uint8_t {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  TfHalfPixelForNearest,
  TfCropAndResize,
};

Placement placement_of(const Scaling& axis, Transformation transformation) {
  const Ratio step = axis.scale.inverse();
  switch (transformation) {
    case Transformation::HalfPixelSymmetric:  // The middles meet.
      return {step, static_cast<double>(1 - axis.count) / 2, static_cast<double>(axis.length - 1) / 2};
    case Transformation::PytorchHalfPixel:
      return axis.count > 1 ? Placement::half_pixel(step) : Placement{step};
    case Transformation::AlignCorners: return Placement::aligned_corners(axis.length, axis.count);
    case Transformation::Asymmetric: return {step};
    case Transformation::TfHalfPixelForNearest: return {step, 0.5};
    default: return Placement::half_pixel(step);
  }
}

Filter filter_of(const Attributes& attributes) {
  constexpr Rounding kRoundings[] = {Rounding::HalfDown, Rounding::HalfUp, Rounding::Down, Rounding::Up};
  return {.kind = static_cast<Filter::Kind>(attributes.choice("mode", {"nearest", "linear", "cubic"})),
          .rounding = kRoundings[attributes.choice(
              "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})],
          .cubic_a = attributes.real("cubic_coeff_a", -0.75),
          .excludes_outside = attributes.flag("exclude_outside")};
}

/// `roi` has the start of each axis and then the ends, where 0 is the first pixel and 1 the last. It stays a
/// tensor, since a detector's crops differ at each run.
Tensor crop_and_resize(const Tensor& x, const Tensor& roi, List<nn::Resampling> axes, double fill) {
  const std::int64_t count = std::ssize(axes);
  if (roi.shape() != Shape{2 * count})
    reject(ErrorKind::Value, "its roi has the shape {}, and must have {} numbers", roi.shape(), 2 * count);
  const Tensor bounds = astype(detach(roi), DType::Float64);
  Tensor result = x;
  Tensor inside = full({}, true, DType::Bool, x.device());
  for (std::int64_t place = 0; place < count; ++place) {
    const nn::Resampling& axis = axes[place];
    const std::int64_t length = x.shape(axis.dim);
    const Tensor start = range_of(bounds, 0, place, 1) * (length - 1);
    const Tensor end = range_of(bounds, 0, count + place, 1) * (length - 1);
    const Tensor coordinates =
        axis.count == 1 ? (start + end) / 2
                        : start + primitive::iota(axis.count, x.device()) * (end - start) / (axis.count - 1);
    result = nn::sample_along(result, axis.dim, coordinates, axis.filter);
    inside = inside & add_dims(nn::is_inside(coordinates, length), 0, x.ndim() - 1 - axis.dim);
  }
  return where(inside, result, astype(full({}, fill, DType::Float64, x.device()), result.dtype()));
}

/// Upsample, and Resize in opset 10.
Outputs upsample(Invocation& node) {
  const DefaultFloatMode mode;
  const Tensor x = node.tensor(0);
  const std::span<const float> listed = node.attributes.reals("scales");
  const std::vector<double> scales =
      node.has(1) ? node.reals(1) : std::vector<double>(listed.begin(), listed.end());
  const bool blends = node.attributes.choice("mode", {"nearest", "linear", "bilinear"}) != 0;
  std::vector<nn::Resampling> axes;
  for (const Scaling& axis : by_scales(x.shape(), resized_dims(node, x.shape()), scales)) {
    // The standard does not say which pixel is the nearest. This is ONNX Runtime's choice.
    const Rounding rounding = axis.scale.value() < 1 ? Rounding::Up : Rounding::Down;
    axes.push_back({axis.dim, axis.count, placement_of(axis, Transformation::Asymmetric),
                    Filter{blends ? Filter::Linear : Filter::Nearest, rounding}});
  }
  return blended_to(x.dtype(), nn::resample(blends ? to_blend(x) : x, axes));
}

std::vector<Scaling> scalings_of(Invocation& node, const Shape& shape) {
  // Opset 11 leaves an input out by giving an empty tensor.
  const auto is_given = [&](int input) { return node.has(input) && node.tensor(input).size() > 0; };
  if (is_given(2) == is_given(3)) reject(ErrorKind::Value, "it needs either scales or sizes");
  const Shape dims = resized_dims(node, shape);
  return is_given(2) ? by_scales(shape, dims, node.reals(2))
                     : by_sizes(node.attributes, shape, dims, node.integers(3));
}

Outputs resize(Invocation& node) {
  if (node.opset() < 11) return upsample(node);
  const DefaultFloatMode mode;
  const Tensor x = node.tensor(0);
  const auto transformation = static_cast<Transformation>(
      node.attributes.choice("coordinate_transformation_mode",
                             {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                              "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  Filter filter = filter_of(node.attributes);
  const bool antialias = node.attributes.flag("antialias");
  if (antialias && filter.kind == Filter::Nearest)
    reject(ErrorKind::Value, "antialias is only for the linear and cubic modes");

  std::vector<nn::Resampling> axes;
  for (const Scaling& axis : scalings_of(node, x.shape())) {
    if (antialias) filter.stretch = axis.scale.inverse().value();
    axes.push_back({axis.dim, axis.count, placement_of(axis, transformation), filter});
  }
  const Tensor source = filter.kind == Filter::Nearest ? x : to_blend(x);
  if (transformation != Transformation::TfCropAndResize)
    return blended_to(x.dtype(), nn::resample(source, axes));
  return blended_to(x.dtype(), crop_and_resize(source, node.tensor(1), axes,
                                               node.attributes.real("extrapolation_value", 0)));
}

Outputs grid_sample(Invocation& node) {
  using enum nn::Interpolation;
  // Opset 20 renamed two of the modes.
  constexpr nn::Interpolation kModes[] = {Linear, Nearest, Cubic, Linear, Cubic};
  const nn::GridSampleOptions options{
      kModes[node.attributes.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})],
      static_cast<nn::GridPadding>(node.attributes.choice("padding_mode", {"zeros", "border", "reflection"})),
      node.attributes.flag("align_corners")};
  const Tensor x = node.tensor(0);
  // Here the standard truncates to an integer dtype, where Resize rounds.
  return astype(nn::grid_sample(options.mode == Nearest ? x : to_blend(x), node.tensor(1), options),
                x.dtype());
}

Outputs affine_grid(Invocation& node) {
  const std::vector<std::int64_t> size = node.integers(1);
  check_rank(std::ssize(size));
  return nn::affine_grid(node.tensor(0), Shape(size), node.attributes.flag("align_corners"));
}

}  // namespace

std::span<const Operator> resampling_operators() {
  static constexpr Operator kRows[] = {
      {"AffineGrid", affine_grid},
      {"GridSample", grid_sample},
      {"Resize", resize},
      {"Upsample", upsample},
  };
  return kRows;
}

}  // namespace tarry::onnx
