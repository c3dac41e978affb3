// Convolutions of floats, plain and transposed, and Col2Im.

#include "onnx/operators/operator.h"
#include "onnx/operators/windows.h"
#include "ops/composing.h"
#include "ops/nn/convolution.h"
#include "ops/nn/transposed_convolution.h"
#include "ops/overlap.h"

namespace tarry::onnx {
namespace {

Outputs conv(Invocation& node) {
  const Tensor x = node.tensor(0);
  const Tensor weight = node.tensor(1);
  const nn::Windows windows =
      windows_over(node.attributes, x, kernel_shape(node.attributes, weight.shape(), x));
  return nn::convolve(x, weight, node.optional_tensor(2), windows, node.attributes.integer("group", 1));
}

nn::TransposedFilters transposed_filters(const Invocation& node) {
  const Tensor weight = node.tensor(1);
  const nn::Windows windows = unpadded_windows(node.attributes, nn::last_sizes(weight, spatial_axes(weight)));
  return {weight, windows, node.attributes.integer("group", 1)};
}

Prepared prepare_conv_transpose(Invocation& node) {
  if (!node.has(1)) return {};
  nn::TransposedFilters filters = transposed_filters(node);
  filters.store();
  return {std::move(filters), {1}};
}

/// The spatial sizes in `output_shape`, which some exporters give with the batch and the channels.
std::optional<Shape> output_lengths(const Attributes& attributes, int axes) {
  const std::span<const std::int64_t> list = attributes.integers("output_shape");
  if (list.empty()) return std::nullopt;
  return std::ssize(list) == axes + 2 ? Shape(list.last(axes)) : per_axis(attributes, "output_shape", axes);
}

Outputs conv_transpose(Invocation& node) {
  const Attributes& attributes = node.attributes;
  const Tensor x = node.tensor(0);
  const auto* const prepared = node.prepared<nn::TransposedFilters>();
  const nn::TransposedFilters filters = prepared != nullptr ? *prepared : transposed_filters(node);
  nn::Windows windows = unpadded_windows(attributes, kernel_shape(attributes, filters.weight_shape(), x));
  const int axes = windows.axes();
  nn::set_transposed_padding(windows, x, padding_of(attributes, axes),
                             per_axis(attributes, "output_padding", axes, 0),
                             output_lengths(attributes, axes), odd_padding_of(attributes));
  return filters.apply(x, node.optional_tensor(2), windows);
}

/// The input is `[batch, channels * taps..., windows...]`, in three dimensions.
Outputs col2im(Invocation& node) {
  const Tensor columns = node.tensor(0);
  require_rank(columns, 3, "the input");
  const std::vector<std::int64_t> image = node.integers(1);
  const std::vector<std::int64_t> block = node.integers(2);
  if (image.empty() || image.size() > nn::kMostSpatialAxes || block.size() != image.size()) {
    reject(ErrorKind::Value, "the image has {} axes and the block {}, and both must have 1 to {}",
           image.size(), block.size(), nn::kMostSpatialAxes);
  }
  const int axes = static_cast<int>(image.size());
  check_shape(Shape(image));
  check_shape(Shape(block));
  nn::Windows windows = unpadded_windows(node.attributes, Shape(block));
  windows.set_padding(padding_of(node.attributes, axes), zeros(Shape(image)));
  Shape padded;
  for (int axis = 0; axis < axes; ++axis)
    padded.push_back(add_sizes(image[axis], add_sizes(windows.before[axis], windows.after[axis])));
  check_shape(padded);
  const Shape counts = windows.counts(padded);
  if (columns.shape(1) % windows.size.elements() != 0 || columns.shape(2) != counts.elements()) {
    reject(ErrorKind::Value, "an input of shape {} does not hold {} blocks of {}", columns.shape(), counts,
           windows.size);
  }

  Shape shape{columns.shape(0), columns.shape(1)};
  for (const std::int64_t count : counts) shape.push_back(count);
  Tensor sums = reshape(is_16_bit_float(columns.dtype()) ? widen(columns) : columns, shape);
  for (int axis = axes - 1; axis >= 0; --axis) {
    const int dim = 2 + axis;
    const Tensor taps = moveaxis(split_dim(sums, 1, sums.shape(1) / block[axis], block[axis]), 2, dim + 1);
    sums = overlap_add(taps, dim, {padded[axis], 0, windows.stride[axis], windows.dilation[axis]});
    sums = nn::padded_range(sums, dim, windows.before[axis], image[axis]);
  }
  return astype(sums, columns.dtype());
}

}  // namespace

Shape order_of_filters(const Attributes& attributes, int rank) {
  if (attributes.integer("group", 1) != 1) return {};
  return rank == 3 ? Shape{0, 2, 1} : Shape{0, 2, 3, 1};
}

std::span<const Operator> convolutions_operators() {
  static constexpr Operator kRows[] = {
      {"Col2Im", col2im},
      {.name = "Conv", .run = conv, .weight_order = order_of_filters},
      {.name = "ConvTranspose", .run = conv_transpose, .prepare = prepare_conv_transpose},
  };
  return kRows;
}

}  // namespace tarry::onnx
