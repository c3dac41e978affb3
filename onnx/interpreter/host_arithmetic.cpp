#include "onnx/interpreter/host_arithmetic.h"

#include <algorithm>
#include <cmath>

#include "graph/wide_integer.h"

namespace tarry::onnx {
namespace {

template <class Number>
bool compare(ScalarOp op, Number a, Number b) {
  switch (op) {
    case ScalarOp::Equal: return a == b;
    case ScalarOp::NotEqual: return a != b;
    case ScalarOp::Less: return a < b;
    default: return a <= b;
  }
}

/// Only the result's low bits count.
std::optional<Wide> on_integers(ScalarOp op, Wide a, Wide b) {
  switch (op) {
    case ScalarOp::Negative: return -a;
    case ScalarOp::Abs: return a < 0 ? -a : a;
    case ScalarOp::Not: return ~a;
    case ScalarOp::Add: return a + b;
    case ScalarOp::Subtract: return a - b;
    case ScalarOp::Multiply: return static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b);
    case ScalarOp::Divide: return b == 0 ? 0 : a / b;
    case ScalarOp::Fmod: return b == 0 ? 0 : a % b;
    case ScalarOp::Maximum: return std::max(a, b);
    case ScalarOp::Minimum: return std::min(a, b);
    case ScalarOp::And: return a & b;
    case ScalarOp::Or: return a | b;
    case ScalarOp::Xor: return a ^ b;
    default: return std::nullopt;
  }
}

std::optional<bool> on_bools(ScalarOp op, bool a, bool b) {
  switch (op) {
    case ScalarOp::Not: return !a;
    case ScalarOp::Minimum:
    case ScalarOp::And: return a && b;
    case ScalarOp::Maximum:
    case ScalarOp::Or: return a || b;
    case ScalarOp::Xor: return a != b;
    default: return std::nullopt;
  }
}

/// For these, to round to float64 and then to float32 is to round once.
std::optional<double> on_floats(ScalarOp op, double a, double b) {
  const bool are_unlike_zeros = a == b && std::signbit(a) != std::signbit(b);
  switch (op) {
    case ScalarOp::Negative: return -a;
    case ScalarOp::Abs: return std::abs(a);
    case ScalarOp::Floor: return std::floor(a);
    case ScalarOp::Ceil: return std::ceil(a);
    case ScalarOp::Trunc: return std::trunc(a);
    case ScalarOp::Round: return std::nearbyint(a);
    case ScalarOp::Sqrt: return std::sqrt(a);
    case ScalarOp::Add: return a + b;
    case ScalarOp::Subtract: return a - b;
    case ScalarOp::Multiply: return a * b;
    case ScalarOp::Divide: return a / b;
    case ScalarOp::Maximum: return are_unlike_zeros ? std::nullopt : std::optional(std::max(a, b));
    case ScalarOp::Minimum: return are_unlike_zeros ? std::nullopt : std::optional(std::min(a, b));
    default: return std::nullopt;
  }
}

std::optional<Scalar> apply(ScalarOp op, std::span<const Scalar> operands, DType dtype) {
  const Scalar a = operands.front();
  const Scalar b = operands.back();
  if (op == ScalarOp::Cast) return a;
  if (op == ScalarOp::Where) return a.to_int64() != 0 ? operands[1] : operands[2];
  if (is_comparison(op))
    return is_float(dtype) ? compare(op, a.to_double(), b.to_double()) : compare(op, to_wide(a), to_wide(b));
  if (dtype == DType::Bool) return on_bools(op, a.to_int64() != 0, b.to_int64() != 0);
  if (!is_float(dtype)) {
    const std::optional<Wide> result = on_integers(op, to_wide(a), to_wide(b));
    return result ? std::optional<Scalar>(static_cast<std::uint64_t>(*result)) : std::nullopt;
  }
  const std::optional<double> result = on_floats(op, a.to_double(), b.to_double());
  if (!result || dtype == DType::Float64) return result;
  // Narrower floats are computed in float32.
  return Scalar::from_bits(Scalar(*result).bits_as(DType::Float32), DType::Float32);
}

}  // namespace

std::optional<std::uint64_t> apply_exactly(ScalarOp op, std::span<const Scalar> operands, DType operand_dtype,
                                           DType result_dtype) {
  const auto is_nan = [](Scalar number) { return std::isnan(number.to_double()); };
  if (std::ranges::any_of(operands, is_nan)) return std::nullopt;
  const std::optional<Scalar> result = apply(op, operands, operand_dtype);
  return result && !is_nan(*result) ? std::optional(result->bits_as(result_dtype)) : std::nullopt;
}

}  // namespace tarry::onnx
