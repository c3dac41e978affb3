#include "onnx/operators/narrow_products.h"

#include <algorithm>

#include "onnx/operators/integer_products.h"
#include "onnx/operators/products.h"
#include "onnx/operators/quantization.h"
#include "onnx/operators/windows.h"
#include "ops/composing.h"
#include "ops/nn/convolution.h"

namespace tarry::onnx {
namespace {

using namespace narrow_input;
using Kind = IntegerWeight::Kind;

bool is_integer_product(const Invocation& node) { return node.input_count() > kWeightScale; }

Kind kind_for_gemm(const Invocation& node) {
  return node.attributes.flag("transB") ? Kind::TransposedMatrix : Kind::Matrix;
}

/// The activations' scale or zero point is one number, or has their rank.
Tensor of_activations(const Tensor& parameter) {
  return parameter.defined() && parameter.size() == 1 ? reshape(parameter, {}) : parameter;
}

Quants activations(const Invocation& node) {
  return {node.tensor(kActivations), of_activations(zero_point_of(node, kActivationZeroPoint))};
}

Tensor dequantized(const Invocation& node, const Tensor& sums, int channel_axis) {
  const Tensor weight_scale = spread(node.tensor(kWeightScale), sums.shape(), channel_axis);
  return scale_sums(sums, of_activations(node.tensor(kActivationScale)) * weight_scale, {});
}

Tensor matrix_product(const Invocation& node, Kind kind) {
  if (is_integer_product(node))
    return dequantized(node, integer_matmul(activations(node), {node, kWeight, kWeightZeroPoint, kind}), -1);
  const Tensor weight = node.tensor(kWeight);
  return wide_matmul(node.tensor(kActivations), kind == Kind::Matrix ? weight : weight.mT(), DType::Float32);
}

Tensor convolution(const Invocation& node) {
  if (is_integer_product(node)) {
    const IntegerWeight weight(node, kWeight, kWeightZeroPoint, Kind::Filters);
    return dequantized(node, integer_convolution(node, activations(node), weight), 1);
  }
  const Tensor x = node.tensor(kActivations);
  const Tensor weight = node.tensor(kWeight);
  const nn::Windows windows =
      windows_over(node.attributes, x, kernel_shape(node.attributes, weight.shape(), x));
  return nn::wide_convolution(x, weight, windows, node.attributes.integer("group", 1));
}

Outputs narrow_matmul(Invocation& node) { return matrix_product(node, Kind::Matrix); }
Outputs narrow_gemm(Invocation& node) { return finish_gemm(node, matrix_product(node, kind_for_gemm(node))); }
Outputs narrow_conv(Invocation& node) {
  return nn::add_channel_bias(convolution(node), node.optional_tensor(kBias), DType::Float32);
}

Prepared prepare(const Invocation& node, Kind kind) {
  return is_integer_product(node) ? IntegerWeight::prepare(node, kWeight, kWeightZeroPoint, kind)
                                  : Prepared();
}

Prepared prepare_matmul(Invocation& node) { return prepare(node, Kind::Matrix); }
Prepared prepare_gemm(Invocation& node) { return prepare(node, kind_for_gemm(node)); }
Prepared prepare_conv(Invocation& node) { return prepare(node, Kind::Filters); }

Tensor float32_input(const Invocation& node) {
  Tensor x = node.tensor(0);
  if (x.dtype() != DType::Float32)
    reject(ErrorKind::Type, "its input is {}, and its weight float32", x.dtype());
  require_min_rank(x, 1, "the input");
  return x;
}

Outputs quantize_over_last(const Tensor& x, int count) {
  if (tracks(x))
    reject(ErrorKind::Value, "no gradient passes through a precision of int8; detach the model's inputs");
  const auto [quants, scale, zero_point] = quantize_dynamically(x, last_dims(x, count));
  return {quants, scale, zero_point};
}

Outputs round_to_bfloat16(Invocation& node) { return astype(float32_input(node), DType::BFloat16); }
Outputs quantize_each_row(Invocation& node) { return quantize_over_last(float32_input(node), 1); }
Outputs quantize_each_image(Invocation& node) {
  const Tensor x = float32_input(node);
  return quantize_over_last(x, x.ndim() - 1);
}

}  // namespace

const Operator* narrow_form_of(const Operator& standard) {
  static constexpr Operator kRows[] = {
      {.name = "Conv", .run = narrow_conv, .prepare = prepare_conv, .weight_order = order_of_filters},
      {.name = "Gemm", .run = narrow_gemm, .prepare = prepare_gemm, .weight_order = order_of_matrix},
      {.name = "MatMul", .run = narrow_matmul, .prepare = prepare_matmul, .weight_order = order_of_matrix},
  };
  const Operator* const found = std::ranges::find(kRows, standard.name, &Operator::name);
  return standard.domain.empty() && found != std::end(kRows) ? found : nullptr;
}

const Operator kRoundToBFloat16{"RoundToBFloat16", round_to_bfloat16};
const Operator kQuantizeEachRow{"QuantizeEachRow", quantize_each_row};
const Operator kQuantizeEachImage{"QuantizeEachImage", quantize_each_image};

}  // namespace tarry::onnx
