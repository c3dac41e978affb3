#include "ops/nn/convolution.h"

#include "graph/rounding.h"
#include "ops/composing.h"
#include "ops/tuning.h"

namespace tarry::nn {
namespace {

/// Whether the transposed convolution is a few convolutions of stride 1: one for each phase, which is a
/// position modulo the stride.
bool has_few_phases(const Windows& windows) {
  for (int axis = 0; axis < windows.axes(); ++axis) {
    if (windows.stride[axis] > (windows.dilation[axis] > 1 ? 1 : windows.size[axis])) return false;
  }
  return windows.stride.elements() <= kMostPhases;
}

/// The transposed convolution, by polyphase decomposition. Input elements that are a stride apart meet the
/// same taps of the filter, so each phase is a convolution of stride 1, and the phases are interleaved.
struct Adjoint {
  /// `filters` are `[input, output, taps...]`. The spatial axes before `axis` are already cut to one phase.
  Tensor of(const Tensor& grad, const Tensor& filters, int axis = 0) const {
    if (axis == windows.axes())
      return convolve(grad, filters, {}, Windows(axis, last_sizes(filters, axis), {1}, windows.dilation),
                      groups);
    const int dim = 2 + axis;
    const std::int64_t stride = windows.stride[axis];
    const std::int64_t count = divide_up(input[dim], stride);
    std::vector<Tensor> phases;
    for (std::int64_t place = windows.before[axis]; std::ssize(phases) < stride; ++place) {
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

/// With no batch and no groups, a product over three spatial axes just fits. The GEMM then reads both
/// operands in place.
Tensor convolve_one_volume(const Tensor& x, const Tensor& weight, const Windows& windows) {
  const Tensor padded = windows.padded(x, 0);
  Selection patches(padded.shape());
  windows.across(patches.broadcast());
  windows.within(patches.keep(1));
  const Tensor taps = arrange(weight, {0, kNewDim, kNewDim, kNewDim, 1, 2, 3, 4});
  const Tensor sums = primitive::contract(taps, primitive::view(padded, patches), last_dims(taps, 4),
                                          promote(x.dtype(), weight.dtype()));
  return arrange(sums, {kNewDim, 0, 1, 2, 3});
}

/// In general it would have 10 dimensions. So the windows along the depth join the batch, and their taps join
/// the input's channels, which leaves a convolution over two axes, with its cheaper gradient.
Tensor convolve_volume(const Tensor& x, const Tensor& weight, const Windows& windows, std::int64_t groups) {
  if (x.shape(0) == 1 && groups == 1 && !tracks(x)) return convolve_one_volume(x, weight, windows);
  const Tensor padded = windows.padded(x, 0);
  const std::int64_t depths = windows.counts(padded.shape())[0];
  Selection slabs(padded.shape());
  slabs.keep(0).range(2, 0, depths, windows.stride[0]);
  slabs.keep(1).range(2, 0, windows.size[0], windows.dilation[0]).keep(3, 5);
  const Tensor images = flatten(flatten(primitive::view(padded, slabs), 2, 3), 0, 1);
  const Windows planar(2, last_sizes(weight, 2), {windows.stride[1], windows.stride[2]},
                       {windows.dilation[1], windows.dilation[2]});
  const Tensor sums = wide_convolution(images, flatten(weight, 1, 2), planar, groups);
  return swap_axes(split_dim(sums, 0, x.shape(0), depths), 1, 2);
}

/// Whether the output channels are too few to fill a GEMM's tiles, and the taps can make up for them.
bool suits_shifted_sums(const Tensor& x, const Tensor& weight, const Windows& windows, std::int64_t groups) {
  const std::int64_t outputs = weight.shape(0);
  const std::int64_t inputs = weight.shape(1);
  return groups == 1 && is_float(x.dtype()) && windows.stride.elements() == 1 &&
         windows.size.elements() > 1 && outputs <= kMostShiftedOutputs && inputs >= kLeastShiftedInputs &&
         weight.size() / inputs <= kMostShiftedSumsRatio * inputs && x.size() > 0 && outputs > 0 &&
         !tracks(x) && !tracks(weight);
}

/// One pointwise convolution makes a plane for each output channel and tap. The planes of a channel are then
/// added, each shifted by its tap. This is kn2row (Vasudevan, Anderson and Gregg, "Parallel Multi Channel
/// Convolution using General Matrix Multiplication", 2017).
Tensor convolve_by_shifted_sums(const Tensor& x, const Tensor& weight, const Windows& windows) {
  const Tensor padded = windows.padded(x, 0);
  const int axes = windows.axes();
  const Shape counts = windows.counts(padded.shape());
  // Both become [batch, output, tap..., pixel..., input].
  Selection taps(weight.shape());
  Selection pixels(padded.shape());
  taps.broadcast().keep(0).keep(2, 2 + axes);
  pixels.keep(0).broadcast();
  for (int axis = 0; axis < axes; ++axis) {
    taps.broadcast();
    pixels.broadcast();
  }
  const Tensor left = primitive::view(weight, taps.keep(1));
  const DimSet k = last_dims(left, 1);
  const Tensor products = primitive::contract(left, primitive::view(padded, pixels.keep(2, 2 + axes).keep(1)),
                                              k, promote(x.dtype(), weight.dtype()));

  // A step to the next tap is one to the next plane and one within it, which only a flat view can take.
  const Tensor planes = flatten(products, 2, products.ndim() - 1);
  Selection shifted(planes.shape());
  shifted.keep(0, 2);
  const Shape lengths = last_sizes(padded, axes);
  const auto step = [](const Shape& sizes, int axis) {
    return axis + 1 < sizes.rank() ? sizes[axis + 1] : 1;
  };
  for (int axis = 0; axis < axes; ++axis) shifted.range(2, 0, counts[axis], step(lengths, axis));
  for (int axis = 0; axis < axes; ++axis) {
    shifted.range(
        2, 0, windows.size[axis],
        step(windows.size, axis) * lengths.elements() + step(lengths, axis) * windows.dilation[axis]);
  }
  return sum(primitive::view(planes, shifted), windows.inner_axes());
}

Tensor convolve_with(int axes, const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const ConvOptions& options) {
  if (x.ndim() == axes + 1) return squeeze(convolve_with(axes, expand_dims(x), weight, bias, options), 0);
  require_rank(x, axes + 2, "the input");
  require_rank(weight, axes + 2, "the weight");
  Windows windows(axes, last_sizes(weight, axes), options.stride, options.dilation);
  windows.set_padding(options.padding, x);
  return convolve(x, weight, bias, windows, options.groups);
}

}  // namespace

void require_groups(const Tensor& x, const Tensor& weight, std::int64_t groups) {
  if (groups < 1 || weight.shape(0) % groups != 0 || x.shape(1) != multiply_sizes(weight.shape(1), groups)) {
    reject(ErrorKind::Value, "an input of shape {} does not fit a weight of shape {} in {} groups", x.shape(),
           weight.shape(), groups);
  }
}

Tensor wide_convolution(const Tensor& x, const Tensor& weight, const Windows& windows, std::int64_t groups) {
  require_groups(x, weight, groups);
  const int axes = windows.axes();
  if (axes == 3) return convolve_volume(x, weight, windows, groups);
  if (suits_shifted_sums(x, weight, windows, groups)) return convolve_by_shifted_sums(x, weight, windows);

  // An implicit GEMM: both become views of [batch, (group,) output, window..., input, place in the
  // window...].
  const bool grouped = groups > 1;
  const Tensor padded = windows.padded(x, 0);
  const Tensor image = grouped ? split_dim(padded, 1, groups, weight.shape(1)) : padded;
  const Tensor filters = grouped ? split_dim(weight, 0, groups, weight.shape(0) / groups) : weight;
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
  return as_image(sums);
}

Tensor add_channel_bias(const Tensor& sums, const Tensor& bias, DType dtype) {
  if (!bias.defined()) return primitive::cast(sums, dtype);
  if (bias.shape() != Shape{sums.shape(1)})
    reject(ErrorKind::Value, "a bias of shape {} does not fit {} output channels", bias.shape(),
           sums.shape(1));
  return primitive::cast(sums + add_dims(bias, 0, sums.ndim() - 2),
                         is_float(dtype) ? dtype : promote(dtype, bias.dtype()));
}

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Windows& windows,
                std::int64_t groups) {
  return add_channel_bias(wide_convolution(x, weight, windows, groups), bias,
                          promote(x.dtype(), weight.dtype()));
}

#define TARRY_DEFINE(name, axes)                                                                     \
  Tensor name(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options, \
              CallSite site) {                                                                       \
    const Call call(site, #name, x, weight);                                                         \
    return convolve_with(axes, x, weight, bias, options);                                            \
  }
TARRY_DEFINE(conv1d, 1)
TARRY_DEFINE(conv2d, 2)
TARRY_DEFINE(conv3d, 3)
#undef TARRY_DEFINE

}  // namespace tarry::nn
