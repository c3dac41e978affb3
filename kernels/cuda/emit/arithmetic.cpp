#include "kernels/cuda/emit/arithmetic.h"

#include <array>

#include <fmt/ranges.h>

#include "graph/dtype_traits.h"
#include "graph/fail.h"

namespace tarry::cuda {
namespace {

using enum ScalarOp;
using Operands = std::span<const std::string>;

/// The operator, for an op that C++ has one for.
std::string_view symbol_of(ScalarOp op) {
  switch (op) {
    case Add: return "+";
    case Subtract: return "-";
    case Multiply: return "*";
    case Divide: return "/";
    case And: return "&";
    case Or: return "|";
    case Xor: return "^";
    case Equal: return "==";
    case NotEqual: return "!=";
    case Less: return "<";
    case LessEqual: return "<=";
    default: return "";
  }
}

std::string cast(const std::string& x, DType from, DType to) {
  if (from == to) return x;
  if (is_16_bit_float(from)) return fmt::format("from_{}({})", type_name(from), x);
  if (is_16_bit_float(to)) return fmt::format("to_{}({})", type_name(to), x);
  if (to == DType::Bool) return fmt::format("({} != 0)", x);
  if (is_float(from) && !is_float(to)) {
    return fmt::format("saturate<{}>({}, {}, {})", type_name(to), x, literal(lowest(to).bits_as(to), to),
                       literal(highest(to).bits_as(to), to));
  }
  return fmt::format("{}({})", type_name(to), x);
}

std::string bitcast(const std::string& x, DType from, DType to) {
  if (from == to) return x;
  const std::string bits = from == DType::Float32   ? fmt::format("__float_as_uint({})", x)
                           : from == DType::Float64 ? fmt::format("__double_as_longlong({})", x)
                                                    : x;
  if (to == DType::Float32) return fmt::format("__uint_as_float({})", bits);
  if (to == DType::Float64) return fmt::format("__longlong_as_double({})", bits);
  return fmt::format("{}({})", type_name(to), bits);
}

std::string on_floats(ScalarOp op, DType dtype, Operands x) {
  if (op == Negative) return "-" + x[0];
  if (!symbol_of(op).empty()) return fmt::format("{} {} {}", x[0], symbol_of(op), x[1]);
  return fmt::format("{}{}({})", info(op).name, dtype == DType::Float32 ? "f" : "", fmt::join(x, ", "));
}

/// Signed overflow is undefined, so arithmetic is done in an unsigned type, which wraps.
std::string on_integers(ScalarOp op, DType dtype, Operands x) {
  const std::string_view type = type_name(dtype);
  const std::string_view word = size_of(dtype) == 8 ? "u64" : "u32";
  std::string negated = fmt::format("{}(0 - {}({}))", type, word, x[0]);
  const auto shifted = [&](const std::string& within, std::string_view beyond) {
    return fmt::format("{}(u64({}) < {} ? {} : {})", type, x[1], bit_width(dtype), within, beyond);
  };
  switch (op) {
    case Negative: return negated;
    case Abs: return is_signed(dtype) ? fmt::format("{0} < 0 ? {1} : {0}", x[0], negated) : x[0];
    case Not: return dtype == DType::Bool ? "!" + x[0] : fmt::format("{}(~{})", type, x[0]);
    case Floor:
    case Ceil:
    case Trunc:
    case Round: return x[0];
    case Add:
    case Subtract:
    case Multiply: return fmt::format("{0}({1}({2}) {3} {1}({4}))", type, word, x[0], symbol_of(op), x[1]);
    case Fma: return fmt::format("{0}({1}({2}) * {1}({3}) + {1}({4}))", type, word, x[0], x[1], x[2]);
    case And:
    case Or:
    case Xor: return fmt::format("{}({} {} {})", type, x[0], symbol_of(op), x[1]);
    case Divide: return fmt::format("quotient<{}>({}, {})", type, x[0], x[1]);
    case Pow: return fmt::format("integer_power<{}>({}, {})", type, x[0], x[1]);
    case Fmod: return fmt::format("leftover<{}>({}, {})", type, x[0], x[1]);
    case ShiftLeft: return shifted(fmt::format("{}({}) << {}", word, x[0], x[1]), "0");
    case ShiftRight:
      return shifted(fmt::format("{} >> {}", x[0], x[1]),
                     is_signed(dtype) ? fmt::format("{} >> {}", x[0], bit_width(dtype) - 1) : "0");
    case ScalarOp::Philox: return fmt::format("philox({}, {})", x[0], x[1]);
    default: internal_error(fmt::format("{} is not defined on {}", info(op).name, dtype));
  }
}

}  // namespace

std::string_view type_name(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "bool";
    case DType::Int8: return "i8";
    case DType::Int16: return "i16";
    case DType::Int32: return "i32";
    case DType::Int64: return "i64";
    case DType::UInt8: return "u8";
    case DType::UInt16: return "u16";
    case DType::UInt32: return "u32";
    case DType::UInt64: return "u64";
    case DType::Float16: return "f16";
    case DType::BFloat16: return "bf16";
    case DType::Float32: return "f32";
    case DType::Float64: return "f64";
    default: internal_error("a dtype was not legalised");
  }
}

std::string literal(std::uint64_t bits, DType dtype) {
  if (bits == 0) return fmt::format("{}(0)", type_name(dtype));
  return bitcast(fmt::format("{:#x}u{}", bits, size_of(dtype) == 8 ? "ll" : ""), bits_dtype(dtype), dtype);
}

std::string apply(ScalarOp op, DType from, DType to, Operands operands) {
  if (op == Cast) return cast(operands[0], from, to);
  if (op == Bitcast) return bitcast(operands[0], from, to);
  if (op == Where) return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
  if (is_comparison(op)) return fmt::format("{} {} {}", operands[0], symbol_of(op), operands[1]);
  if (op == Maximum || op == Minimum) {
    return fmt::format("{}<{}>({}, {})", info(op).name, type_name(from), operands[0], operands[1]);
  }
  return is_float(from) ? on_floats(op, from, operands) : on_integers(op, from, operands);
}

std::string combine(ScalarOp op, DType dtype, const std::string& a, const std::string& b) {
  return apply(op, dtype, dtype, std::array{a, b});
}

std::string identity_text(ScalarOp op, DType dtype) {
  return literal(identity_of(op, dtype).bits_as(dtype), dtype);
}

std::string combiner_text(ScalarOp op, DType dtype) {
  return fmt::format("[]({0} a, {0} b) -> {0} {{ return {1}; }}", type_name(dtype),
                     combine(op, dtype, "a", "b"));
}

}  // namespace tarry::cuda
