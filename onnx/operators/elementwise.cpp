// Arithmetic, comparisons and logic on single elements.

#include <limits>

#include "onnx/operators/operands.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"

namespace tarry::onnx {
namespace {

using Unary = Tensor (*)(const Tensor&, CallSite);
using Binary = Tensor (*)(const Operand&, const Operand&, CallSite);

template <Unary op>
Outputs unary(Invocation& node) {
  return op(node.tensor(0), CallSite());
}

template <Unary op>
Outputs on_floats(Invocation& node) {
  return op(float_input(node, 0), CallSite());
}

template <Binary op>
Outputs binary(Invocation& node) {
  const auto [a, b] = operand_pair(node);
  return op(a, b, CallSite());
}

/// Combines any number of inputs, of which the first is given.
Tensor combine_all(const Invocation& node, Binary op, Tensor result) {
  for (int input = 1; input < node.input_count(); ++input) {
    require_dtype(node, input, node.datum(0).dtype());
    result = op(result, operand_beside(node, input, result.shape()), CallSite());
  }
  return result;
}

template <Binary op>
Outputs variadic(Invocation& node) {
  return combine_all(node, op, node.tensor(0));
}

Outputs mean_of_inputs(Invocation& node) {
  const Tensor first = float_input(node, 0);
  return narrow(combine_all(node, add, widen(first)) / node.input_count(), first);
}

/// Divide and Fmod truncate integers, where the public `floor_divide` and `remainder` round down.
template <ScalarOp op>
Outputs truncating(Invocation& node) {
  const auto [left, right] = operand_pair(node);
  const Operand a = left;
  const Operand b = right;
  const DType dtype = common_dtype(a, b);
  if (dtype == DType::Bool) reject(ErrorKind::Type, "takes numbers, not bool");
  return primitive::map(op, dtype, {&a, &b});
}

Outputs modulo(Invocation& node) {
  return node.attributes.flag("fmod") ? truncating<ScalarOp::Fmod>(node) : binary<remainder>(node);
}

Outputs bit_shift(Invocation& node) {
  if (!node.attributes.has("direction")) reject(ErrorKind::Value, "it needs the attribute 'direction'");
  return node.attributes.choice("direction", {"LEFT", "RIGHT"}) == 0 ? binary<bitwise_left_shift>(node)
                                                                     : binary<bitwise_right_shift>(node);
}

/// The exponent may have any dtype, and the result has the base's.
Outputs power(Invocation& node) {
  const Tensor x = node.tensor(0);
  const TensorOrNumber exponent = operand_beside(node, 1, x.shape());
  if (is_float(x.dtype())) return astype(pow(x, exponent), x.dtype());
  const DType dtype = is_float(node.datum(1).dtype()) ? DType::Float64 : DType::Int64;
  const Tensor base = astype(x, dtype);
  return astype(exponent.number() ? pow(base, exponent) : pow(base, astype(node.tensor(1), dtype)),
                x.dtype());
}

Outputs clip_between(Invocation& node) {
  Tensor x = node.tensor(0);
  if (node.opset() < 11) {
    constexpr double kMost = std::numeric_limits<float>::max();
    require_float(x.dtype());
    return clip(x, node.attributes.real("min", -kMost), node.attributes.real("max", kMost));
  }
  require_dtype(node, 1, x.dtype());
  require_dtype(node, 2, x.dtype());
  if (node.has(1)) x = maximum(x, scalar_input(node, 1));
  return node.has(2) ? minimum(x, scalar_input(node, 2)) : x;
}

/// Early opsets allow integers.
Outputs error_function(Invocation& node) {
  const Tensor x = node.tensor(0);
  return astype(erf(x), x.dtype());
}

Outputs is_nan(Invocation& node) { return isnan(as_real(node.tensor(0))); }

Outputs is_infinite(Invocation& node) {
  const Tensor x = as_real(node.tensor(0));
  const bool positive = node.attributes.flag("detect_positive", true);
  const bool negative = node.attributes.flag("detect_negative", true);
  if (positive != negative) return x == (positive ? kInfinity : -kInfinity);
  return positive ? isinf(x) : zeros_like(x, DType::Bool);
}

Outputs choose(Invocation& node) {
  const auto [a, b] = operand_pair(node, 1);
  return where(node.tensor(0), a, b);
}

}  // namespace

std::span<const Operator> elementwise_operators() {
  static constexpr Operator kRows[] = {
      {"Abs", unary<abs>},
      {"Acos", on_floats<acos>},
      {"Acosh", on_floats<acosh>},
      {"Add", binary<add>},
      {"And", binary<logical_and>},
      {"Asin", on_floats<asin>},
      {"Asinh", on_floats<asinh>},
      {"Atan", on_floats<atan>},
      {"Atanh", on_floats<atanh>},
      {"BitShift", bit_shift},
      {"BitwiseAnd", binary<bitwise_and>},
      {"BitwiseNot", unary<bitwise_invert>},
      {"BitwiseOr", binary<bitwise_or>},
      {"BitwiseXor", binary<bitwise_xor>},
      {"Ceil", unary<ceil>},
      {"Clip", clip_between},
      {"Cos", on_floats<cos>},
      {"Cosh", on_floats<cosh>},
      {"Div", truncating<ScalarOp::Divide>},
      {"Equal", binary<equal>},
      {"Erf", error_function},
      {"Exp", on_floats<exp>},
      {"Expm1", on_floats<expm1>},
      {"Floor", unary<floor>},
      {"Greater", binary<greater>},
      {"GreaterOrEqual", binary<greater_equal>},
      {"IsInf", is_infinite},
      {"IsNaN", is_nan},
      {"Less", binary<less>},
      {"LessOrEqual", binary<less_equal>},
      {"Log", on_floats<log>},
      {"Log1p", on_floats<log1p>},
      {"Max", variadic<maximum>},
      {"Mean", mean_of_inputs},
      {"Min", variadic<minimum>},
      {"Mod", modulo},
      {"Mul", binary<multiply>},
      {"Neg", unary<negative>},
      {"Not", unary<logical_not>},
      {"Or", binary<logical_or>},
      {"Pow", power},
      {"Reciprocal", on_floats<reciprocal>},
      {"Round", unary<round>},
      {"Sign", unary<sign>},
      {"Sin", on_floats<sin>},
      {"Sinh", on_floats<sinh>},
      {"Sqrt", on_floats<sqrt>},
      {"Sub", binary<subtract>},
      {"Sum", variadic<add>},
      {"Tan", on_floats<tan>},
      {"Tanh", on_floats<tanh>},
      {"Where", choose},
      {"Xor", binary<logical_xor>},
  };
  return kRows;
}

}  // namespace tarry::onnx
