// Exact convolutions of 8-bit quants, which run as float GEMMs.

#include "onnx/operators/integer_products.h"
#include "onnx/operators/quantization.h"
#include "onnx/operators/windows.h"
#include "ops/composing.h"
#include "ops/nn/convolution.h"

namespace tarry::onnx {
namespace {

/// A scale or a zero point that must be one number.
Tensor single(const Tensor& parameter) { return parameter.defined() ? reshape(parameter, {}) : parameter; }

Quants weight_quants(const Invocation& node, const Tensor& weight, int zero_point, int output_axis = 0) {
  return {weight, spread(zero_point_of(node, zero_point), weight.shape(), output_axis)};
}

/// In int32. The padding stands for 0, since it is added after the zero point is taken away.
Tensor integer_convolution(const Invocation& node, const Quants& x, const Quants& weight) {
  const Shape& weight_shape = weight.values.shape();
  const nn::Windows windows =
      windows_over(node.attributes, x.values, kernel_shape(node.attributes, weight_shape, x.values));
  const std::int64_t groups = node.attributes.integer("group", 1);
  nn::require_groups(x.values, weight.values, groups);
  const std::int64_t channels = weight_shape[1];
  const auto partial_sum = [&](std::int64_t first, std::int64_t count, DType dtype) {
    if (count == channels)
      return nn::wide_convolution(x.centred(dtype), weight.centred(dtype), windows, groups);
    const Tensor image = range_of(split_dim(x.centred(dtype), 1, groups, channels), 2, first, count);
    const Tensor filters = range_of(weight.centred(dtype), 1, first, count);
    return nn::wide_convolution(flatten(image, 1, 2), filters, windows, groups);
  };
  if (one_part_is_exact(node, x, weight))
    return astype(partial_sum(0, channels, DType::Float32), DType::Int32);
  return sum_exactly(channels, multiply_sizes(windows.size.elements(), x.largest() * weight.largest()),
                     partial_sum);
}

Outputs conv_integer(Invocation& node) {
  return integer_convolution(node, {node.tensor(0), single(zero_point_of(node, 2))},
                             weight_quants(node, node.tensor(1), 3));
}

Outputs qlinear_conv(Invocation& node) {
  Tensor sums = integer_convolution(node, {node.tensor(0), single(zero_point_of(node, 2))},
                                    weight_quants(node, node.tensor(3), 5));
  sums = nn::add_channel_bias(sums, node.optional_tensor(8), DType::Int32);
  const Tensor scale =
      single(node.tensor(1)) * spread(node.tensor(4), sums.shape(), 1) / single(node.tensor(6));
  const Tensor zero_point = single(node.tensor(7));
  return round_to_quants(widen(sums) * widen(scale), zero_point, zero_point.dtype());
}

template <int kWeight, int kZeroPoint>
Prepared measure_filters(Invocation& node) {
  if (!node.has(kWeight) || node.tensor(kWeight).ndim() < 3 || node.tensor(kWeight).size() == 0) return {};
  return measure_columns(weight_quants(node, flatten(node.tensor(kWeight), 1, -1).mT(), kZeroPoint, 1));
}

}  // namespace

std::span<const Operator> integer_convolutions_operators() {
  static constexpr Operator kRows[] = {
      {"ConvInteger", conv_integer, "", measure_filters<1, 3>},
      {"QLinearConv", qlinear_conv, "", measure_filters<3, 5>},
  };
  return kRows;
}

}  // namespace tarry::onnx
