#include "graph/rounding.h"
#include "ops/composing.h"
#include "ops/nn/windows.h"
#include "ops/tuning.h"
#include "tarry/nn.h"

namespace tarry::nn {
namespace {

DimSet last_dims(const Tensor& x, int count) {
  return DimSet::below(x.ndim()) - DimSet::below(x.ndim() - count);
}

/// Whether the transposed convolution is a few convolutions of stride 1: one for each phase, which is a
/// position modulo the stride.
bool has_few_phases(const Windows& windows) {
  for (int axis = 0; axis < windows.size.rank(); ++axis) {
    if (windows.stride[axis] > (windows.dilation[axis] > 1 ? 1 : windows.size[axis])) return false;
  }
  return windows.stride.elements() <= kMostPhases;
}

Tensor convolve(int axes, const Tensor& x, const Tensor& weight, const Tensor& bias,
                const ConvOptions& options);

/// `count` elements from `start` along `dim`, with zeros where `x` has none.
Tensor padded_range(const Tensor& x, int dim, std::int64_t start, std::int64_t count) {
  const std::int64_t length = x.shape(dim);
  const std::int64_t first = std::clamp<std::int64_t>(start, 0, length);
  const std::int64_t kept = std::clamp<std::int64_t>(start + count, 0, length) - first;
  const Tensor part = kept == length ? x : range_of(x, dim, first, kept);
  Shape shape = x.shape();
  shape[dim] = count;
  return kept == count ? part
                       : primitive::surround(part, Selection::along(shape, dim, first - start, kept), 0);
}

/// The transposed convolution, by polyphase decomposition. Input elements that are a stride apart meet the
/// same taps of the filter, so each phase is a convolution of stride 1, and the phases are interleaved.
struct Adjoint {
  /// `filters` are `[input, output, taps...]`. The spatial axes before `axis` are already cut to one phase.
  Tensor of(const Tensor& grad, const Tensor& filters, int axis = 0) const {
    if (axis == windows.size.rank())
      return convolve(axis, grad, filters, {}, {1, 0, windows.dilation, groups});
    const int dim = 2 + axis;
    const std::int64_t stride = windows.stride[axis];
    const std::int64_t count = divide_up(input[dim], stride);
    std::vector<Tensor> phases;
    for (std::int64_t place = windows.padding[axis]; std::ssize(phases) < stride; ++place) {
      const std::int64_t taps = divide_up(windows.size[axis] - place % stride, stride);
      const std::int64_t reach = (taps - 1) * windows.dilation[axis];
      phases.push_back(of(padded_range(grad, dim, place / stride - reach, count + reach),
                          stride == 1
                              ? flip(filters, dim)
                              : range_of(filters, dim, place % stride + (taps - 1) * stride, taps, -stride),
                          axis + 1));
    }
    return stride == 1 ? phases.front()
                       : padded_range(flatten(stack(phases, dim + 1), dim, dim + 1), dim, 0, input[dim]);
  }

  Windows windows;
  Shape input;
  std::int64_t groups;
};

Tensor convolve(int axes, const Tensor& x, const Tensor& weight, const Tensor& bias,
                const ConvOptions& options) {
  if (x.ndim() == axes + 1) return squeeze(convolve(axes, expand_dims(x), weight, bias, options), 0);
  require_rank(x, axes + 2, "the input");
  require_rank(weight, axes + 2, "the weight");
  const std::int64_t groups = options.groups;
  const std::int64_t outputs = weight.shape(0);
  if (groups < 1 || outputs % groups != 0 || x.shape(1) != multiply_sizes(weight.shape(1), groups)) {
    reject(ErrorKind::Value, "an input of shape {} does not fit a weight of shape {} in {} groups", x.shape(),
           weight.shape(), groups);
  }
  if (bias.defined() && bias.shape() != Shape{outputs}) {
    reject(ErrorKind::Value, "a bias of shape {} does not fit a weight of shape {}", bias.shape(),
           weight.shape());
  }
  const Windows windows(axes, Shape(std::span(weight.shape().begin() + 2, axes)), options.stride,
                        options.padding, options.dilation);

  // An implicit GEMM: both become views of [batch, (group,) output, window..., input, place in the
  // window...].
  const bool grouped = groups > 1;
  const Tensor padded = windows.padded(x, 0);
  const Tensor image = grouped ? split_dim(padded, 1, groups, weight.shape(1)) : padded;
  const Tensor filters = grouped ? split_dim(weight, 0, groups, outputs / groups) : weight;
  const int input_dim = grouped ? 2 : 1;
  Selection patches(image.shape());
  windows.across(patches.keep(0, input_dim).broadcast());
  windows.within(patches.keep(input_dim));
  Selection taps(filters.shape());
  taps.broadcast().keep(0, input_dim);
  for (int axis = 0; axis < axes; ++axis) taps.broadcast();
  taps.keep(input_dim, filters.ndim());

  const DType dtype = promote(x.dtype(), weight.dtype());
  const Tensor left = primitive::view(filters, taps);
  const DimSet k = last_dims(left, axes + 1);
  const Tensor right = primitive::view(image, patches);
  const auto as_image = [=](const Tensor& sums) {
    return grouped ? flatten(drop_dims(sums, k), 1, 2) : drop_dims(sums, k);
  };
  Tensor sums = primitive::contract(left, right, k, dtype);

  // The input's gradient is a transposed convolution. The primitives' VJPs would store a gradient for each
  // window, and then add up their overlaps (col2im).
  if (tracks(x) && has_few_phases(windows) && x.size() > 0 && sums.size() > 0) {
    const Adjoint adjoint{windows, x.shape(), groups};
    const DimSet over_windows =
        (DimSet::below(left.ndim()) - k - DimSet::below(input_dim + 1)) | DimSet::of(0);
    attach(sums, {&x, &left}, [=](const Flow& flow) {
      if (flow.input == 1) return primitive::contract(flow.grad, right, over_windows, flow.grad.dtype());
      return adjoint.of(as_image(flow.grad),
                        flatten(swap_axes(filters, input_dim - 1, input_dim), 0, input_dim - 1));
    });
  }
  const Tensor y = as_image(sums);
  if (!bias.defined()) return primitive::cast(y, dtype);
  return primitive::cast(y + add_dims(bias, 0, axes), is_float(dtype) ? dtype : promote(dtype, bias.dtype()));
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
              CallSite site) {
  const Call call(site, "conv1d", x, weight);
  return convolve(1, x, weight, bias, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
              CallSite site) {
  const Call call(site, "conv2d", x, weight);
  return convolve(2, x, weight, bias, options);
}

}  // namespace tarry::nn
