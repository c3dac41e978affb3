// Activation functions, and the softmax family.

#include "onnx/operators/operands.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "tarry/nn.h"

namespace tarry::onnx {
namespace {

/// An activation in the working dtype.
using Formula = Tensor (*)(const Tensor& x, const Attributes& attributes);

Tensor celu(const Tensor& x, const Attributes& attributes) {
  const double alpha = attributes.real("alpha", 1);
  return where(x > 0, x, expm1(x / alpha) * alpha);
}

Tensor elu(const Tensor& x, const Attributes& attributes) { return nn::elu(x, attributes.real("alpha", 1)); }

Tensor gelu(const Tensor& x, const Attributes& attributes) {
  return attributes.choice("approximate", {"none", "tanh"}) == 0 ? nn::gelu(x) : nn::gelu_tanh(x);
}

Tensor hard_sigmoid(const Tensor& x, const Attributes& attributes) {
  return clip(x * attributes.real("alpha", 0.2F) + attributes.real("beta", 0.5), 0, 1);
}

Tensor leaky_relu(const Tensor& x, const Attributes& attributes) {
  return nn::leaky_relu(x, attributes.real("alpha", 0.01F));
}

Tensor selu(const Tensor& x, const Attributes& attributes) {
  return nn::elu(x, attributes.real("alpha", 1.6732632F)) * attributes.real("gamma", 1.050701F);
}

Tensor softsign(const Tensor& x, const Attributes& /*attributes*/) { return x / (abs(x) + 1); }

Tensor swish(const Tensor& x, const Attributes& attributes) {
  const double alpha = attributes.real("alpha", 1);
  return alpha == 1 ? nn::silu(x) : x * nn::sigmoid(x * alpha);
}

Tensor thresholded_relu(const Tensor& x, const Attributes& attributes) {
  return where(x > attributes.real("alpha", 1), x, 0);
}

template <Formula formula>
Outputs by_formula(Invocation& node) {
  const Tensor x = float_input(node, 0);
  return narrow(formula(widen(x), node.attributes), x);
}

/// The activation of the first input, times the second.
template <Formula formula>
Outputs gated(Invocation& node) {
  const Tensor gate = float_input(node, 0);
  const Tensor value = node.tensor(1);
  require_dtype(node, 1, gate.dtype());
  if (gate.shape() != value.shape())
    reject(ErrorKind::Value, "the gate has shape {}, and the value {}", gate.shape(), value.shape());
  return narrow(formula(widen(gate), node.attributes) * value, gate);
}

template <Tensor (*activation)(const Tensor&, CallSite)>
Outputs by_call(Invocation& node) {
  return activation(float_input(node, 0), CallSite());
}

Outputs relu(Invocation& node) { return nn::relu(node.tensor(0)); }

Outputs parametric_relu(Invocation& node) {
  const Tensor x = node.tensor(0);
  const TensorOrNumber slope = operand_beside(node, 1, x.shape());
  require_dtype(node, 1, x.dtype());
  require_broadcasts_to(node.datum(1).shape(), x.shape());
  return where(x < 0, x * slope, x);
}

Outputs shrink(Invocation& node) {
  const Tensor input = node.tensor(0);
  const Tensor x = as_real(input);
  const double bias = node.attributes.real("bias", 0);
  const double threshold = node.attributes.real("lambd", 0.5);
  return astype(where(x < -threshold, x + bias, where(x > threshold, x - bias, 0)), input.dtype());
}

/// In float16 the standard holds a result to an ULP of its definition, which rounds the exponentials and
/// their sum. A sum that float16 cannot hold, as of a large vocabulary, stays in float32.
Tensor softmax(const Tensor& x, int dim, CallSite /*site*/) {
  if (x.dtype() != DType::Float16 || x.size() == 0) return nn::softmax(x, dim);
  const auto rounded = [&](const Tensor& wide) { return widen(narrow(wide, x)); };
  const Tensor weights = rounded(exp(widen(x) - widen(max(detach(x), dim, /*keepdims=*/true))));
  const Tensor total = sum(weights, dim, /*keepdims=*/true);
  return narrow(weights / where(isinf(rounded(total)), total, rounded(total)), x);
}

Tensor hardmax(const Tensor& x, int dim, CallSite /*site*/) {
  if (x.size() == 0) return x;
  return astype(positions(x, dim) == argmax(x, dim, /*keepdims=*/true), x.dtype());
}

/// Before opset 13, a row is the axis and all those after it.
template <Tensor (*op)(const Tensor&, int, CallSite)>
Outputs on_rows(Invocation& node) {
  const Tensor x = float_input(node, 0);
  const bool flattens = node.opset() < 13;
  const int dim = axis_of(node, x, flattens ? 1 : -1);
  if (!flattens || dim == x.ndim() - 1) return op(x, dim, CallSite());
  return reshape(op(flatten(x, dim), dim, CallSite()), x.shape());
}

}  // namespace

std::span<const Operator> activations_operators() {
  static constexpr Operator kRows[] = {
      {"Celu", by_formula<celu>},
      {"Elu", by_formula<elu>},
      {"GeGLU", gated<gelu>},
      {"Gelu", by_formula<gelu>},
      {"HardSigmoid", by_formula<hard_sigmoid>},
      {"HardSwish", by_call<nn::hard_swish>},
      {"Hardmax", on_rows<hardmax>},
      {"LeakyRelu", by_formula<leaky_relu>},
      {"LogSoftmax", on_rows<nn::log_softmax>},
      {"Mish", by_call<nn::mish>},
      {"PRelu", parametric_relu},
      {"Relu", relu},
      {"Selu", by_formula<selu>},
      {"Shrink", shrink},
      {"Sigmoid", by_call<nn::sigmoid>},
      {"Softmax", on_rows<softmax>},
      {"Softplus", by_call<nn::softplus>},
      {"Softsign", by_formula<softsign>},
      {"SwiGLU", gated<swish>},
      {"Swish", by_formula<swish>},
      {"ThresholdedRelu", by_formula<thresholded_relu>},
  };
  return kRows;
}

}  // namespace tarry::onnx
