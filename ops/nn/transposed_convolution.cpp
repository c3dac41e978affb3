#include "ops/nn/transposed_convolution.h"

#include <numeric>

#include "ops/composing.h"
#include "ops/nn/convolution.h"
#include "ops/overlap.h"

namespace tarry::nn {
namespace {

/// How many taps apart are two that reach the same outputs.
std::int64_t period(const Windows& windows, int axis) {
  return windows.stride[axis] / std::gcd(windows.stride[axis], windows.dilation[axis]);
}

/// Whether the phases along an axis fill the output, with no gap and no overlap.
bool phases_tile(const Windows& windows, int axis, std::int64_t phases) {
  return phases == windows.stride[axis] && (phases == 1 || windows.dilation[axis] == 1);
}

/// The sums are `[batch, groups and phases, channels of a group, spatial axes...]`. This moves the innermost
/// `phases` into a spatial axis: depth to space.
Tensor interleave(const Tensor& sums, const Windows& windows, int axis, std::int64_t phases) {
  const int dim = 3 + axis;
  const Tensor pieces = moveaxis(split_dim(sums, 1, sums.shape(1) / phases, phases), 2, dim + 1);
  if (phases_tile(windows, axis, phases)) return flatten(pieces, dim, dim + 1);
  const std::int64_t length =
      (sums.shape(dim) - 1) * windows.stride[axis] + (phases - 1) * windows.dilation[axis] + 1;
  return overlap_add(pieces, dim, {length, 0, windows.stride[axis], windows.dilation[axis]});
}

Tensor convolve_transposed(int axes, const Tensor& x, const Tensor& weight, const Tensor& bias,
                           const ConvTransposeOptions& options) {
  if (x.ndim() == axes + 1)
    return squeeze(convolve_transposed(axes, expand_dims(x), weight, bias, options), 0);
  require_rank(x, axes + 2, "the input");
  require_rank(weight, axes + 2, "the weight");
  Windows windows(axes, last_sizes(weight, axes), options.stride, options.dilation);
  set_transposed_padding(windows, x, options.padding, options.output_padding);
  return TransposedFilters(weight, windows, options.groups).apply(x, bias, windows);
}

}  // namespace

TransposedFilters::TransposedFilters(const Tensor& weight, const Windows& windows, std::int64_t groups)
    : weight_shape_(weight.shape()), groups_(groups) {
  if (groups < 1 || weight.shape(0) % groups != 0)
    reject(ErrorKind::Value, "a weight of shape {} does not split into {} groups", weight.shape(), groups);
  // The phases go outside the channels. With the channels last, the sums are then interleaved as they lie.
  filters_ = swap_axes(split_dim(weight, 0, groups, weight.shape(0) / groups), 1, 2);
  for (int axis = 0; axis < windows.axes(); ++axis) {
    const int dim = 3 + axis;
    const std::int64_t taps = windows.size[axis];
    const std::int64_t phases = taps % period(windows, axis) == 0 ? period(windows, axis) : taps;
    phases_.push_back(phases);
    const Tensor reversed = flip(split_dim(filters_, dim, taps / phases, phases), dim);
    filters_ = flatten(moveaxis(reversed, dim + 1, 1), 0, 1);
  }
  filters_ = flatten(filters_, 0, 1);
}

void TransposedFilters::store() {
  filters_ = contiguous(filters_);
  eval(filters_);
}

Tensor TransposedFilters::apply(const Tensor& x, const Tensor& bias, const Windows& windows) const {
  if (x.shape(1) != weight_shape_[0])
    reject(ErrorKind::Value, "an input of shape {} does not fit a weight of shape {}", x.shape(),
           weight_shape_);
  const int axes = windows.axes();
  Windows of_phases(axes, last_sizes(filters_, axes), {1}, {1});
  Shape starts = windows.before;
  Shape lengths;
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t stride = windows.stride[axis];
    const std::int64_t uncut = windows.span(axis, x.shape(2 + axis));
    lengths.push_back(add_sizes(uncut, -add_sizes(windows.before[axis], windows.after[axis])));
    if (lengths.back() < 1)
      reject(ErrorKind::Value, "the padding leaves nothing of a result {} long on axis {}", uncut, 2 + axis);

    of_phases.dilation[axis] = windows.dilation[axis] / std::gcd(stride, windows.dilation[axis]);
    const std::int64_t reach = of_phases.span(axis) - 1;
    // A window whose outputs would all be cut off is not computed.
    const auto skipped = [&](std::int64_t cut) {
      return phases_tile(windows, axis, phases_[axis]) ? std::clamp<std::int64_t>(cut / stride, 0, reach) : 0;
    };
    of_phases.before[axis] = reach - skipped(windows.before[axis]);
    of_phases.after[axis] = reach - skipped(windows.after[axis]);
    starts[axis] -= skipped(windows.before[axis]) * stride;
  }

  Tensor sums = split_dim(wide_convolution(x, filters_, of_phases, groups_), 1, groups_ * phases_.elements(),
                          weight_shape_[1]);
  for (int axis = axes - 1; axis >= 0; --axis) {
    sums = interleave(sums, windows, axis, phases_[axis]);
    sums = padded_range(sums, 3 + axis, starts[axis], lengths[axis]);
  }
  return add_channel_bias(flatten(sums, 1, 2), bias, promote(x.dtype(), filters_.dtype()));
}

void set_transposed_padding(Windows& windows, const Tensor& x, const Padding& padding,
                            const Shape& output_padding, std::optional<Shape> lengths, OddPadding odd) {
  const int axes = windows.axes();
  const Shape extra = for_each_axis(output_padding, axes, 0, "the output padding");
  if (lengths) lengths = for_each_axis(*lengths, axes, 1, "the output shape");
  windows.set_padding(padding, x);
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t count = x.shape(2 + axis);
    require_at_least(count, 1, "the size of a spatial axis");
    if (extra[axis] >= std::max(windows.stride[axis], windows.dilation[axis]))
      reject(ErrorKind::Value, "the output padding {} must be less than the stride or the dilation", extra);
    if (lengths || padding.is_same) {
      const std::int64_t length = lengths ? (*lengths)[axis] : multiply_sizes(count, windows.stride[axis]);
      const std::int64_t total = add_sizes(windows.span(axis, count), extra[axis]) - length;
      windows.share_padding(axis, std::max<std::int64_t>(total, 0), odd);
      windows.after[axis] += std::min<std::int64_t>(total, 0);
    }
    windows.after[axis] -= extra[axis];
  }
}

#define TARRY_DEFINE(name, axes)                                         \
  Tensor name(const Tensor& x, const Tensor& weight, const Tensor& bias, \
              const ConvTransposeOptions& options, CallSite site) {      \
    const Call call(site, #name, x, weight);                             \
    return convolve_transposed(axes, x, weight, bias, options);          \
  }
TARRY_DEFINE(conv_transpose1d, 1)
TARRY_DEFINE(conv_transpose2d, 2)
TARRY_DEFINE(conv_transpose3d, 3)
#undef TARRY_DEFINE

}  // namespace tarry::nn
