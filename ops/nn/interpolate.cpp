// `interpolate`: PyTorch's conventions, in the terms of resampling.h.

#include <cmath>
#include <limits>

#include "ops/composing.h"
#include "ops/nn/resampling.h"
#include "ops/nn/windows.h"
#include "runtime/float_mode.h"
#include "tarry/nn.h"

namespace tarry::nn {
namespace {

bool is_nearest(Interpolation mode) {
  return mode == Interpolation::Nearest || mode == Interpolation::NearestExact;
}

void check_options(const InterpolateOptions& options, int axes) {
  require_known(options.mode, Interpolation::Cubic, "mode of interpolation");
  const std::vector<double>& factors = options.scale_factor;
  if (options.size.has_value() != factors.empty())
    reject(ErrorKind::Value, "it needs either a size or a scale factor");
  if (factors.size() > 1 && std::ssize(factors) != axes)
    reject(ErrorKind::Value, "{} scale factors are not for {} axes", factors.size(), axes);
  for (const double factor : factors) {
    if (!(factor > 0 && std::isfinite(factor)))
      reject(ErrorKind::Value, "a scale factor must be positive and finite, not {}", factor);
  }
  if (is_nearest(options.mode) && (options.align_corners || options.antialias))
    reject(ErrorKind::Value, "align_corners and antialias are only for the linear and cubic modes");
}

/// `step` is the distance between the result's pixels, in those of the input.
Resampling resampling_of(int dim, std::int64_t length, std::int64_t count, Ratio step,
                         const InterpolateOptions& options) {
  if (is_nearest(options.mode))
    return {dim, count, {step, options.mode == Interpolation::NearestExact ? 0.5 : 0}, {}};
  const Filter::Kind kind = options.mode == Interpolation::Linear ? Filter::Linear : Filter::Cubic;
  const Placement placement =
      options.align_corners ? Placement::aligned_corners(length, count) : Placement::half_pixel(step);
  if (!options.antialias) return {dim, count, placement, {.kind = kind}};
  // This is Pillow's filter. As in PyTorch, `align_corners` then changes only the step.
  const Filter filter{
      .kind = kind, .cubic_a = -0.5, .stretch = placement.step.value(), .excludes_outside = true};
  return {dim, count, Placement::half_pixel(placement.step), filter};
}

}  // namespace

Tensor interpolate(const Tensor& x, const InterpolateOptions& options, CallSite site) {
  const Call call(site, "interpolate", x);
  const DefaultFloatMode mode;
  require_min_rank(x, 3);
  const int axes = x.ndim() - 2;
  check_options(options, axes);
  std::vector<Resampling> resamplings;
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t length = x.shape(2 + axis);
    std::int64_t count = 0;
    Ratio step;
    if (options.size) {
      count = for_each_axis(*options.size, axes, 0, "the size")[axis];
      step = Ratio::of(length, std::max<std::int64_t>(count, 1));
    } else {
      const double factor = options.scale_factor[options.scale_factor.size() == 1 ? 0 : axis];
      count = whole_pixels(static_cast<double>(length) * factor);
      step = Ratio::behind(factor, std::numeric_limits<double>::epsilon()).inverse();
    }
    resamplings.push_back(resampling_of(2 + axis, length, count, step, options));
  }
  return is_nearest(options.mode) ? resample(x, resamplings) : narrow(resample(widen(x), resamplings), x);
}

}  // namespace tarry::nn
