// Pools over windows and over whole images, and MaxUnpool.

#include <utility>

#include "onnx/operators/operator.h"
#include "onnx/operators/windows.h"
#include "ops/composing.h"
#include "ops/nn/pooling.h"
#include "tarry/indexing.h"

namespace tarry::onnx {
namespace {

nn::Windows pool_windows(const Attributes& attributes, const Tensor& x) {
  nn::Windows windows = windows_over(attributes, x, per_axis(attributes, "kernel_shape", spatial_axes(x)));
  windows.require_narrow_padding();
  // The standard's sizes for VALID are the same in both modes.
  if (attributes.flag("ceil_mode") && attributes.text("auto_pad", "") != "VALID")
    windows.keep_partial_window(x);
  return windows;
}

/// The row-major place in its image of each window's first maximum or NaN.
Tensor places_of_maxima(const Tensor& x, const Tensor& maxima, const nn::Windows& windows) {
  const Shape image = nn::last_sizes(x, windows.axes());
  const std::int64_t outside = image.elements();
  const Tensor places = windows.of(reshape(primitive::iota(outside, x.device()), image), outside);
  const Tensor values = windows.of(x, 0);
  const Tensor is_maximum = (values == add_dims(maxima, 0, windows.axes())) | (values != values);
  return min(where(is_maximum, places, outside), windows.inner_axes());
}

Tensor to_column_major(Tensor places, const Shape& image) {
  Tensor reordered = zeros_like(places);
  for (int axis = image.rank() - 1; axis >= 0; --axis) {
    reordered = reordered * image[axis] + places % image[axis];
    places = quotient(places, image[axis]);
  }
  return reordered;
}

Outputs max_pool(Invocation& node) {
  const Tensor x = node.tensor(0);
  const nn::Windows windows = pool_windows(node.attributes, x);
  const Tensor maxima = nn::max_pool(x, windows);
  if (!node.wants(1)) return maxima;
  const Shape image = nn::last_sizes(x, windows.axes());
  Tensor places = places_of_maxima(x, maxima, windows);
  if (node.attributes.flag("storage_order")) places = to_column_major(places, image);
  return {maxima, (positions(x, 0) * x.shape(1) + positions(x, 1)) * image.elements() + places};
}

Outputs average_pool(Invocation& node) {
  const Tensor x = node.tensor(0);
  nn::Windows windows = pool_windows(node.attributes, x);
  // With `ceil_mode`, the standard's reference counts a window's overhang as padding, and PyTorch does not. A
  // node without dilation may be PyTorch's export, so it follows PyTorch, as ONNX Runtime does.
  const bool is_dilated = windows.dilation != Shape::filled(windows.axes(), 1);
  for (int axis = 0; is_dilated && axis < windows.axes(); ++axis)
    windows.after[axis] = add_sizes(windows.after[axis], std::exchange(windows.overhang[axis], 0));
  return nn::average_pool(x, windows, node.attributes.flag("count_include_pad"));
}

double norm_order(const Attributes& attributes) {
  const std::int64_t p = attributes.integer("p", 2);
  require_at_least(p, 1, "p");
  return static_cast<double>(p);
}

Outputs lp_pool(Invocation& node) {
  const Tensor x = node.tensor(0);
  const nn::Windows windows = pool_windows(node.attributes, x);
  return norm(windows.of(x, 0), norm_order(node.attributes), windows.inner_axes());
}

/// All the axes after the batch and the channels.
Shape image_axes(const Tensor& x) {
  require_min_rank(x, 2, "the input");
  Shape axes;
  for (int axis = 2; axis < x.ndim(); ++axis) axes.push_back(axis);
  return axes;
}

Outputs global_average_pool(Invocation& node) {
  const Tensor x = node.tensor(0);
  return mean(x, image_axes(x), /*keepdims=*/true);
}

Outputs global_max_pool(Invocation& node) {
  const Tensor x = node.tensor(0);
  return max(x, image_axes(x), /*keepdims=*/true);
}

Outputs global_lp_pool(Invocation& node) {
  const Tensor x = node.tensor(0);
  return norm(x, norm_order(node.attributes), image_axes(x), /*keepdims=*/true);
}

Shape unpooled_shape(Invocation& node, const Tensor& x) {
  if (node.has(2)) {
    const std::vector<std::int64_t> sizes = node.integers(2);
    if (std::ssize(sizes) != x.ndim())
      reject(ErrorKind::Value, "an output shape of {} axes does not fit the shape {}", sizes.size(),
             x.shape());
    return Shape(sizes);
  }
  require_min_rank(x, 3, "the input");
  const nn::Windows windows =
      windows_over(node.attributes, x, per_axis(node.attributes, "kernel_shape", x.ndim() - 2));
  Shape shape = x.shape();
  for (int axis = 0; axis < windows.axes(); ++axis) {
    shape[2 + axis] =
        add_sizes(windows.span(axis, shape[2 + axis]), -add_sizes(windows.before[axis], windows.after[axis]));
  }
  return shape;
}

Outputs max_unpool(Invocation& node) {
  const Tensor x = node.tensor(0);
  const Tensor places = node.tensor(1);
  if (places.shape() != x.shape())
    reject(ErrorKind::Value, "indices of shape {} do not fit values of shape {}", places.shape(), x.shape());
  const Shape shape = unpooled_shape(node, x);
  const Tensor blank = flatten(zeros(shape, x.dtype(), x.device()));
  return reshape(scatter(blank, from_start_only(flatten(places)), flatten(x)), shape);
}

}  // namespace

std::span<const Operator> pools_operators() {
  static constexpr Operator kRows[] = {
      {"AveragePool", average_pool},
      {"GlobalAveragePool", global_average_pool},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalMaxPool", global_max_pool},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
      {"MaxUnpool", max_unpool},
  };
  return kRows;
}

}  // namespace tarry::onnx
