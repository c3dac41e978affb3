// Exact convolutions of 8-bit quants.

#include "onnx/operators/integer_products.h"
#include "onnx/operators/quantization.h"
#include "onnx/operators/windows.h"
#include "ops/composing.h"
#include "ops/nn/convolution.h"

namespace tarry::onnx {
namespace {

constexpr IntegerWeight::Kind kFilters = IntegerWeight::Kind::Filters;

/// A scale or a zero point that must be one number.
Tensor single(const Tensor& parameter) { return parameter.defined() ? reshape(parameter, {}) : parameter; }

/// Pads with the zero point, which may be a tensor.
Tensor padded(const Quants& x, const nn::Windows& windows) {
  const Shape none = Shape::filled(windows.axes(), 0);
  if (windows.before == none && windows.after == none) return x.values;
  if (!x.zero_point.defined()) return windows.padded(x.values, 0);
  return windows.padded(x.values ^ x.zero_point, 0) ^ x.zero_point;
}

Outputs conv_integer(Invocation& node) {
  return integer_convolution(node, {node.tensor(0), single(zero_point_of(node, 2))}, {node, 1, 3, kFilters});
}

Outputs qlinear_conv(Invocation& node) {
  Tensor sums =
      integer_convolution(node, {node.tensor(0), single(zero_point_of(node, 2))}, {node, 3, 5, kFilters});
  sums = nn::add_channel_bias(sums, node.optional_tensor(8), DType::Int32);
  const Tensor scale =
      single(node.tensor(1)) * spread(node.tensor(4), sums.shape(), 1) / single(node.tensor(6));
  const Tensor zero_point = single(node.tensor(7));
  return round_to_quants(widen(sums) * widen(scale), zero_point, zero_point.dtype());
}

template <int kWeight, int kZeroPoint>
Prepared prepare(Invocation& node) {
  return IntegerWeight::prepare(node, kWeight, kZeroPoint, kFilters);
}

}  // namespace

Tensor integer_convolution(const Invocation& node, const Quants& x, const IntegerWeight& weight) {
  const Shape& filters = weight.values.shape();
  const nn::Windows windows =
      windows_over(node.attributes, x.values, kernel_shape(node.attributes, filters, x.values));
  const std::int64_t groups = node.attributes.integer("group", 1);
  nn::require_groups(x.values, weight.values, groups);
  const auto product = [&] {
    const nn::Windows unpadded(windows.axes(), windows.size, windows.stride, windows.dilation);
    return nn::wide_convolution(padded(x, windows), weight.values, unpadded, groups);
  };
  const auto centred_sums = [&] {
    const Tensor by_group = sum(astype(split_dim(x.values, 1, groups, filters[1]), DType::Int32), 2);
    const Tensor sums =
        astype(sum(windows.of(x.centred(by_group, filters[1]), 0), windows.inner_axes()), DType::Int32);
    return groups == 1 ? sums : repeat(sums, filters[0] / groups, 1);
  };
  return weight.multiply(x, product, centred_sums);
}

std::span<const Operator> integer_convolutions_operators() {
  static constexpr Operator kRows[] = {
      {.name = "ConvInteger",
       .run = conv_integer,
       .prepare = prepare<1, 3>,
       .weight_order = order_of_filters},
      {.name = "QLinearConv",
       .run = qlinear_conv,
       .prepare = prepare<3, 5>,
       .weight_order = order_of_filters,
       .weight_input = 3},
  };
  return kRows;
}

}  // namespace tarry::onnx
