// Conversions between element types.

#include <cmath>

#include "graph/float_format.h"
#include "onnx/format/element_types.h"
#include "onnx/operators/operator.h"
#include "onnx/operators/quantization.h"
#include "ops/composing.h"
#include "tarry/dtype_info.h"

namespace tarry::onnx {
namespace {

/// To float8_e8m0fnu, which has only the positive powers of two.
Tensor to_power_of_two(const Tensor& x, DType dtype, const Attributes& attributes) {
  // What is added to the fraction before it is cut off, for each mode.
  constexpr std::int64_t kOne = std::int64_t{1} << FloatFormat(DType::Float64).fraction;
  constexpr std::int64_t kNudges[] = {kOne - 1, 0, kOne / 2};
  const std::int64_t nudge = kNudges[attributes.choice("round_mode", {"up", "down", "nearest"})];

  const FloatInfo range = finfo(dtype);
  Tensor size = abs(astype(x, DType::Float64));
  if (attributes.flag("saturate", true)) size = clip(size, range.min, range.max);
  const Tensor rounded = bitcast((bitcast(size, DType::Int64) + nudge) & -kOne, DType::Float64);
  return astype(where((size >= range.min) & (size <= range.max), rounded, NAN), dtype);
}

/// From floats to an integer of 2 or 4 bits. The standard leaves a value out of range undefined, but its
/// reference and its test cases make it 0.
Tensor to_short_integer(const Tensor& x, DType dtype) {
  const Tensor whole = astype(x, DType::Int8);
  return astype(where((whole >= lowest(dtype)) & (whole <= highest(dtype)), whole, 0), dtype);
}

Outputs cast_to(Invocation& node, DType dtype) {
  const Tensor x = node.tensor(0);
  const bool saturates = is_float(dtype) && is_storage_only(dtype) && node.attributes.flag("saturate", true);
  // A saturating cast to its own type still changes the infinities of float8_e5m2.
  if (x.dtype() == dtype && !saturates) return node.datum(0);
  if (dtype == DType::Float8E8M0FNU) return to_power_of_two(x, dtype, node.attributes);
  if (saturates) return saturating_cast(x, dtype);
  if (is_float(x.dtype()) && is_integer(dtype) && is_storage_only(dtype)) return to_short_integer(x, dtype);
  return astype(x, dtype);
}

Outputs cast(Invocation& node) { return cast_to(node, node.attributes.dtype("to")); }
Outputs cast_like(Invocation& node) { return cast_to(node, node.tensor(1).dtype()); }

Outputs bit_cast(Invocation& node) {
  const Tensor x = node.tensor(0);
  const DType dtype = node.attributes.dtype("to");
  if (traits_of(x.dtype()).bits != traits_of(dtype).bits)
    reject(ErrorKind::Type, "{} and {} have different widths", x.dtype(), dtype);
  // A bool is the byte 0 or 1.
  const Tensor bits = x.dtype() == DType::Bool ? astype(x, DType::UInt8) : x;
  return dtype == DType::Bool ? bitcast(bits, DType::UInt8) != 0 : bitcast(bits, dtype);
}

std::string lacking_type(const Outline& node) {
  const std::int64_t type = node.attributes.integer("to");
  return dtype_for(type) ? "" : "the type " + element_type_name(type);
}

}  // namespace

std::span<const Operator> casts_operators() {
  static constexpr Operator kRows[] = {
      {"BitCast", bit_cast},
      {.name = "Cast", .run = cast, .lacks = lacking_type},
      {"CastLike", cast_like},
  };
  return kRows;
}

}  // namespace tarry::onnx
