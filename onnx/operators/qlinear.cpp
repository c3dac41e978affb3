// com.microsoft's QLinear operators. Each dequantises its inputs, does the work of a standard operator in
// float32, and quantises the result. A tensor of quants is always followed by its scale and its zero point.

#include "onnx/operators/delegation.h"
#include "onnx/operators/operator.h"
#include "onnx/operators/quantization.h"
#include "ops/composing.h"
#include "tarry/nn.h"

namespace tarry::onnx {
namespace {

/// A scale or a zero point, which is one number or undefined.
Tensor one_number(const Tensor& parameter) {
  if (parameter.defined() && parameter.size() != 1)
    reject(ErrorKind::Value, "a scale or zero point must be one number, not of shape {}", parameter.shape());
  return spread(parameter, {}, 0);
}

Tensor dequantized(const Invocation& node, int input) {
  require_integer(node.tensor(input), "the quants");
  return dequantize_linear(node.tensor(input), one_number(node.tensor(input + 1)),
                           one_number(node.optional_tensor(input + 2)));
}

/// With the scale at input `scale`, and the dtype of input `like`.
Tensor quantized(const Invocation& node, const Tensor& y, int scale, int like = 0) {
  return quantize_linear(y, one_number(node.tensor(scale)), one_number(node.optional_tensor(scale + 1)),
                         node.tensor(like).dtype());
}

Outputs qlinear_add(Invocation& node) {
  return quantized(node, dequantized(node, 0) + dequantized(node, 3), 6);
}
Outputs qlinear_mul(Invocation& node) {
  return quantized(node, dequantized(node, 0) * dequantized(node, 3), 6);
}
Outputs qlinear_sigmoid(Invocation& node) { return quantized(node, nn::sigmoid(dequantized(node, 0)), 3); }

Outputs qlinear_leaky_relu(Invocation& node) {
  return quantized(node, nn::leaky_relu(dequantized(node, 0), node.attributes.real("alpha", 0.01)), 3);
}

Outputs qlinear_softmax(Invocation& node) {
  const std::int64_t opset = node.attributes.integer("opset");
  const Attributes axis({{"axis", node.attributes.integer("axis", -1)}});
  return quantized(node, run_standard("Softmax", {dequantized(node, 0)}, axis, node, opset), 3);
}

Outputs qlinear_where(Invocation& node) {
  return quantized(node, where(node.tensor(0), dequantized(node, 1), dequantized(node, 4)), 7, 1);
}

Outputs qlinear_concat(Invocation& node) {
  Data parts;
  for (int input = 2; input < node.input_count(); input += 3) parts.emplace_back(dequantized(node, input));
  return quantized(node, run_standard("Concat", parts, node.attributes, node), 0, 2);
}

Outputs pool(Invocation& node, std::string_view name) {
  const bool channels_last = node.attributes.flag("channels_last");
  const Tensor x = dequantized(node, 0);
  const Tensor y = run_standard(name, {channels_last ? moveaxis(x, -1, 1) : x}, node.attributes, node);
  return quantized(node, channels_last ? moveaxis(y, 1, -1) : y, 3);
}

/// For the two that are the standard's under another domain.
Outputs as_standard(Invocation& node, std::string_view name) {
  return run_standard(name, {node.datum(0), node.datum(1), node.datum(2)}, node.attributes, node);
}

}  // namespace

std::span<const Operator> qlinear_operators() {
  static constexpr Operator kRows[] = {
      {"DequantizeLinear", [](Invocation& node) { return as_standard(node, "DequantizeLinear"); },
       kMicrosoft},
      {"QLinearAdd", qlinear_add, kMicrosoft},
      {"QLinearAveragePool", [](Invocation& node) { return pool(node, "AveragePool"); }, kMicrosoft},
      {"QLinearConcat", qlinear_concat, kMicrosoft},
      {"QLinearGlobalAveragePool", [](Invocation& node) { return pool(node, "GlobalAveragePool"); },
       kMicrosoft},
      {"QLinearLeakyRelu", qlinear_leaky_relu, kMicrosoft},
      {"QLinearMul", qlinear_mul, kMicrosoft},
      {"QLinearSigmoid", qlinear_sigmoid, kMicrosoft},
      {"QLinearSoftmax", qlinear_softmax, kMicrosoft},
      {"QLinearWhere", qlinear_where, kMicrosoft},
      {"QuantizeLinear", [](Invocation& node) { return as_standard(node, "QuantizeLinear"); }, kMicrosoft},
  };
  return kRows;
}

}  // namespace tarry::onnx
