// Convolution and pooling: a product or a reduction over a view of the input's windows.

#include <numeric>

#include "graph/rounding.h"
#include "ops/composing.h"
#include "tarry/indexing.h"
#include "tarry/nn.h"

namespace tarry::nn {
namespace {

constexpr std::int64_t kMostPhases = 4;

Shape for_each_axis(const Shape& extent, int axes, std::int64_t least, const char* what) {
  if (extent.rank() != 1 && extent.rank() != axes)
    reject(ErrorKind::Value, "{} {} is not for {} axes", what, extent, axes);
  for (const std::int64_t size : extent) require_at_least(size, least, what);
  return extent.rank() == axes ? extent : Shape::filled(axes, extent[0]);
}

DimSet last_dims(const Tensor& x, int count) {
  return DimSet::below(x.ndim()) - DimSet::below(x.ndim() - count);
}

/// Windows over the last axes of a tensor.
struct Windows {
  Windows(int axes, const Shape& size, const Shape& stride, const Shape& padding, const Shape& dilation)
      : size(for_each_axis(size, axes, 1, "the window")),
        stride(for_each_axis(stride, axes, 1, "the stride")),
        padding(for_each_axis(padding, axes, 0, "the padding")),
        dilation(for_each_axis(dilation, axes, 1, "the dilation")) {}

  Tensor padded(const Tensor& x, Scalar fill) const {
    std::vector<PadWidth> widths;
    for (const std::int64_t width : padding) widths.push_back({width, width});
    return pad(x, widths, PadMode::Constant, fill);
  }

  /// Adds the dimensions that go from window to window.
  void across(Selection& view) const {
    for (int axis = 0; axis < size.rank(); ++axis) {
      const int dim = view.source.rank() - size.rank() + axis;
      const std::int64_t slack = view.source[dim] - 1 - multiply_sizes(size[axis] - 1, dilation[axis]);
      if (slack < 0)
        reject(ErrorKind::Value, "a window of {} does not fit the padded shape {}", size, view.source);
      view.range(dim, 0, slack / stride[axis] + 1, stride[axis]);
    }
  }

  /// Adds the dimensions that go through one window.
  void within(Selection& view) const {
    for (int axis = 0; axis < size.rank(); ++axis) {
      view.range(view.source.rank() - size.rank() + axis, 0, size[axis], dilation[axis]);
    }
  }

  /// Whether a convolution's adjoint is a few convolutions too: one for each place within a stride.
  bool has_few_phases() const {
    for (int axis = 0; axis < size.rank(); ++axis) {
      if (stride[axis] > (dilation[axis] > 1 ? 1 : size[axis])) return false;
    }
    return stride.elements() <= kMostPhases;
  }

  Shape size, stride, padding, dilation;
};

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

/// The gradient of a convolution's input. Its elements that are a stride apart meet the same taps.
struct Adjoint {
  /// `filters` have the inputs first. The axes before `axis` are already those of one phase.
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

  // Both become [batch, (group,) output, window..., input, place in the window...].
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
  const DimSet depth = last_dims(left, axes + 1);
  const Tensor right = primitive::view(image, patches);
  const auto as_image = [=](const Tensor& sums) {
    return grouped ? flatten(drop_dims(sums, depth), 1, 2) : drop_dims(sums, depth);
  };
  Tensor sums = primitive::contract(left, right, depth, dtype);

  // The primitives' rules would store a gradient for each window, and then add up their overlaps.
  if (tracks(x) && windows.has_few_phases() && x.size() > 0 && sums.size() > 0) {
    const Adjoint adjoint{windows, x.shape(), groups};
    const DimSet over_windows =
        (DimSet::below(left.ndim()) - depth - DimSet::below(input_dim + 1)) | DimSet::of(0);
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

enum class Pooling : bool { Average, Max };

Tensor pool(Pooling pooling, int axes, const Tensor& x, const Shape& size, const PoolOptions& options) {
  require_min_rank(x, axes);
  const Windows windows(axes, size, options.stride.value_or(size), options.padding, {1});
  for (int axis = 0; axis < axes; ++axis) {
    if (windows.padding[axis] > windows.size[axis] / 2) {
      reject(ErrorKind::Value, "the padding {} is more than half the window {}", windows.padding,
             windows.size);
    }
  }
  const Tensor padded = windows.padded(x, pooling == Pooling::Max ? lowest(x.dtype()) : 0);
  Selection view(padded.shape());
  windows.across(view.keep(0, x.ndim() - axes));
  windows.within(view);
  const Axes window = axes == 1 ? Axes(-1) : Axes{-2, -1};
  return pooling == Pooling::Max ? max(primitive::view(padded, view), window)
                                 : mean(primitive::view(padded, view), window);
}

/// Window `i` of `count` runs from `floor(i * length / count)` to `ceil((i + 1) * length / count)`.
Tensor pool_unevenly(Pooling pooling, const Tensor& x, int dim, std::int64_t count) {
  const std::int64_t length = x.shape(dim);
  multiply_sizes(length + 1, count);
  const auto start = [&](std::int64_t window) { return window * length / count; };
  const auto size = [&](std::int64_t window) {
    return divide_up((window + 1) * length, count) - start(window);
  };
  // A short window is filled up with -1, which is in range, and then left out.
  const std::int64_t widest = length / count + 2;
  const Tensor places = index_table({count * widest}, x.device(), [&](std::int64_t* next) {
    for (std::int64_t window = 0; window < count; ++window, next += widest) {
      std::fill_n(next, widest, -1);
      std::iota(next, next + size(window), start(window));
    }
  });
  const Tensor along = add_dims(places, dim, x.ndim() - 1 - dim);
  const Scalar neutral = pooling == Pooling::Max ? lowest(x.dtype()) : 0;
  const Tensor values =
      split_dim(where(along >= 0, primitive::gather(x, along, dim), neutral), dim, count, widest);
  if (pooling == Pooling::Max) return max(values, dim + 1);
  Shape beside = Shape::filled(x.ndim() - dim, 1);
  beside[0] = count;
  return sum(values, dim + 1) / index_table(beside, x.device(), [&](std::int64_t* sizes) {
           for (std::int64_t window = 0; window < count; ++window) sizes[window] = size(window);
         });
}

Tensor pool_to(Pooling pooling, int axes, const Tensor& x, const Shape& extent) {
  require_min_rank(x, axes);
  const Shape counts = for_each_axis(extent, axes, 1, "the size");
  const int first = x.ndim() - axes;
  Shape window;
  for (int axis = 0; axis < axes; ++axis) {
    require_at_least(x.shape(first + axis), 1, "the size of a pooled axis");
    if (x.shape(first + axis) % counts[axis] == 0) window.push_back(x.shape(first + axis) / counts[axis]);
  }
  if (window.rank() == axes) return pool(pooling, axes, x, window, {});
  Tensor y = pooling == Pooling::Max ? x : widen(x);
  for (int axis = 0; axis < axes; ++axis) y = pool_unevenly(pooling, y, first + axis, counts[axis]);
  return pooling == Pooling::Max ? y : narrow(y, x);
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

#define TARRY_DEFINE(name, pooling, axes)                                                         \
  Tensor name(const Tensor& x, const Extent& window, const PoolOptions& options, CallSite site) { \
    const Call call(site, #name, x);                                                              \
    return pool(Pooling::pooling, axes, x, window, options);                                      \
  }                                                                                               \
  Tensor adaptive_##name(const Tensor& x, const Extent& size, CallSite site) {                    \
    const Call call(site, "adaptive_" #name, x);                                                  \
    return pool_to(Pooling::pooling, axes, x, size);                                              \
  }
TARRY_DEFINE(avg_pool1d, Average, 1)
TARRY_DEFINE(avg_pool2d, Average, 2)
TARRY_DEFINE(max_pool1d, Max, 1)
TARRY_DEFINE(max_pool2d, Max, 2)
#undef TARRY_DEFINE

}  // namespace tarry::nn
