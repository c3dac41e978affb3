// DeformConv: each tap of each window reads the image at an offset of its own, by linear interpolation.

#include "onnx/operators/operator.h"
#include "onnx/operators/windows.h"
#include "ops/composing.h"
#include "ops/nn/convolution.h"
#include "tarry/indexing.h"

namespace tarry::onnx {
namespace {

/// Where the taps would be along an axis with no offset, as `[taps, windows]`.
Tensor regular_places(const nn::Windows& windows, const Shape& counts, int axis, Device device) {
  const auto index_along = [&](const Shape& shape) {
    return flatten(
        broadcast_to(add_dims(primitive::iota(shape[axis], device), axis, shape.rank() - 1 - axis), shape));
  };
  return add_dims(index_along(windows.size), 0, 1) * windows.dilation[axis] +
         (index_along(counts) * windows.stride[axis] - windows.before[axis]);
}

/// Reads `pixels`, whose last axis is a flattened `image`, at a coordinate for each of the image's axes.
/// Outside the image it is 0.
struct Interpolation {
  /// Over the axes from `axis` on. The earlier ones have come to `place`, if `is_inside`.
  Tensor from(int axis, const Tensor& place, const Tensor& is_inside) const {
    if (axis == image.rank()) return where(is_inside, take_along_axis(pixels, where(is_inside, place, 0)), 0);
    const Tensor low = floor(coordinates[axis]);
    const auto neighbour = [&](const Tensor& coordinate) {
      const Tensor index = astype(coordinate, DType::Int64);
      return from(axis + 1, place * image[axis] + index, is_inside & (index >= 0) & (index < image[axis]));
    };
    const Tensor fraction = coordinates[axis] - low;
    return neighbour(low) * (1 - fraction) + neighbour(low + 1) * fraction;
  }

  Tensor pixels;
  Shape image;
  std::vector<Tensor> coordinates{};
};

/// Refuses an input that has not `channels` numbers for each window.
void require_per_window(const Tensor& given, const char* what, Shape shape, std::int64_t channels) {
  shape[1] = channels;
  if (given.shape() != shape)
    reject(ErrorKind::Value, "{} has shape {}, and needs {}", what, given.shape(), shape);
}

Outputs deform_conv(Invocation& node) {
  const Tensor x = node.tensor(0);
  const Tensor weight = node.tensor(1);
  const nn::Windows windows =
      windows_over(node.attributes, x, kernel_shape(node.attributes, weight.shape(), x));
  const std::int64_t groups = node.attributes.integer("group", 1);
  const std::int64_t offset_groups = node.attributes.integer("offset_group", 1);
  nn::require_groups(x, weight, groups);
  if (offset_groups < 1 || x.shape(1) % offset_groups != 0)
    reject(ErrorKind::Value, "the channels of shape {} do not split into {} offset groups", x.shape(),
           offset_groups);

  const int axes = windows.axes();
  const Shape counts = windows.counts(windows.padded(x, 0).shape());
  const std::int64_t batch = x.shape(0);
  const std::int64_t taps = windows.size.elements();
  const std::int64_t samples = multiply_sizes(taps, counts.elements());
  Shape shape{batch, weight.shape(0)};
  for (const std::int64_t count : counts) shape.push_back(count);
  require_per_window(node.tensor(2), "the offset", shape, multiply_sizes(offset_groups, taps * axes));
  const Tensor offsets =
      reshape(widen(node.tensor(2)), {batch, offset_groups, taps, axes, counts.elements()});

  // The samples are `[batch, offset group, channel, taps * windows]`.
  const Shape for_all_channels{batch, offset_groups, 1, samples};
  const Shape image = nn::last_sizes(x, axes);
  Interpolation interpolation{
      reshape(widen(x), {batch, offset_groups, x.shape(1) / offset_groups, image.elements()}), image};
  for (int axis = 0; axis < axes; ++axis) {
    const Tensor coordinate =
        offsets[{ellipsis, axis, Slice{}}] + regular_places(windows, counts, axis, x.device());
    interpolation.coordinates.push_back(reshape(coordinate, for_all_channels));
  }
  Tensor columns =
      interpolation.from(0, zeros({}, DType::Int64, x.device()), ones({}, DType::Bool, x.device()));
  if (node.has(4)) {
    require_per_window(node.tensor(4), "the mask", shape, offset_groups * taps);
    columns = columns * reshape(widen(node.tensor(4)), for_all_channels);
  }

  const std::int64_t depth = weight.shape(1) * taps;
  const Tensor sums =
      wide_matmul(reshape(weight, {groups, weight.shape(0) / groups, depth}),
                  reshape(columns, {batch, groups, depth, counts.elements()}), columns.dtype());
  return nn::add_channel_bias(reshape(sums, shape), node.optional_tensor(3), floating(x.dtype()));
}

}  // namespace

std::span<const Operator> deformable_convolution_operators() {
  static constexpr Operator kRows[] = {{"DeformConv", deform_conv}};
  return kRows;
}

}  // namespace tarry::onnx
