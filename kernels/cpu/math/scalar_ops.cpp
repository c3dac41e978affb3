#include "kernels/cpu/math/scalar_ops.h"

#include <bit>

#include <fmt/format.h>

#include "graph/dtype_traits.h"
#include "kernels/cpu/isa/vector_ops.h"
#include "kernels/cpu/math/inline_math.h"
#include "kernels/cpu/math/library_math.h"
#include "kernels/cpu/math/wide_math.h"

namespace tarry::cpu {
namespace {

std::string half_type(int lanes) { return lanes == 1 ? "half" : fmt::format("<{} x half>", lanes); }

Reg widen(const Reg& x) {
  if (x.dtype == DType::BFloat16)
    return bitcast(convert(bitcast(x, DType::UInt16), DType::UInt32) << 16, DType::Float32);
  const Reg half =
      x.ir->emit(x.dtype, x.lanes, fmt::format("bitcast {} to {}", typed(x), half_type(x.lanes)));
  return x.ir->emit(
      DType::Float32, x.lanes,
      fmt::format("fpext {} {} to {}", half_type(x.lanes), half.name, type_of(DType::Float32, x.lanes)));
}

/// To nearest, with ties to even. A NaN is made quiet, or dropping its low bits could leave an infinity.
Reg narrow(const Reg& x, DType dtype) {
  if (dtype == DType::BFloat16) {
    const Reg bits = bitcast(x, DType::UInt32);
    const Reg rounded = bits + 0x7fff + ((bits >> 16) & 1);
    return bitcast(convert(select(is_nan(x), bits | 0x400000, rounded) >> 16, DType::UInt16), dtype);
  }
  const Reg half = x.ir->emit(dtype, x.lanes, fmt::format("fptrunc {} to {}", typed(x), half_type(x.lanes)));
  return x.ir->emit(
      dtype, x.lanes,
      fmt::format("bitcast {} {} to {}", half_type(x.lanes), half.name, type_of(dtype, x.lanes)));
}

Reg saturate(const Reg& x, DType dtype) {
  if (size_of(dtype) <= 2) {  // A float holds these bounds exactly, so it can be clamped first.
    const Reg number = is_signed(dtype) ? select(is_nan(x), x.like(0), x) : x;
    const Reg clamped = lesser(greater(number, x.like(lowest(dtype))), x.like(highest(dtype)));
    return convert(convert(clamped, DType::Int32), dtype);
  }
  const auto integer = [&](Scalar number) { return x.ir->literal(number, dtype); };
  const Reg below = select(is_nan(x), integer(0), integer(lowest(dtype)));
  const Reg inside = select(x > lowest(dtype), convert(x, dtype), below);
  return select(x >= highest(dtype), integer(highest(dtype)), inside);
}

Reg cast(const Reg& x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (is_16_bit_float(x.dtype)) return widen(x);
  if (is_16_bit_float(dtype)) return narrow(x, dtype);
  if (dtype == DType::Bool) return ~equal(x, x.like(0));
  return is_float(x.dtype) && !is_float(dtype) ? saturate(x, dtype) : convert(x, dtype);
}

/// Few processors divide vectors of integers. Division in a float that has digits to spare gives the same
/// quotient, and does vectorise.
Reg truncated_quotient(const Reg& a, const Reg& b) {
  const DType exact = size_of(a.dtype) <= 2 ? DType::Float32 : DType::Float64;
  const auto as_floats = [&] { return convert(convert(a, exact) / convert(b, exact), a.dtype); };
  if (size_of(a.dtype) < 8 && b.lanes < a.lanes) {
    // The lanes share a divisor, so its reciprocal is hoisted. It is made a little large, so that a whole
    // quotient never falls short. Any other is further than that from the next integer.
    const Reg divisor = convert(b, exact);
    const Reg reciprocal = divisor.like(exact == DType::Float32 ? 1 + 0x1p-20 : 1 + 0x1p-40) / divisor;
    return convert(convert(a, exact) * reciprocal, a.dtype);
  }
  if (size_of(a.dtype) < 8) return as_floats();
  const int lanes = std::max(a.lanes, b.lanes);
  if (lanes == 1 || !converts_int64_vectors(a.ir->set())) return a / b;
  const Variable quotient = a.ir->variable(splat(a, lanes));
  a.ir->branch(
      any_lane(intrinsic("fabs", {convert(a, exact)}) >= 0x1p52), [&] { quotient.set(a / b); },
      [&] { quotient.set(as_floats()); });
  return quotient.get();
}

/// The machine traps on a divisor of 0, and on the lowest integer over -1, so neither reaches it.
Reg divide_integers(ScalarOp op, const Reg& a, const Reg& b) {
  if (b.known > 0 && std::has_single_bit<std::uint64_t>(*b.known))
    return op == ScalarOp::Fmod ? a % b : a / b;
  const Reg by_zero = equal(b, b.like(0));
  const Reg by_minus_one = is_signed(b.dtype) ? equal(b, b.like(-1)) : by_zero;
  const Reg divisor = select(by_zero | by_minus_one, b.like(1), b);
  const Reg quotient = truncated_quotient(a, divisor);
  if (op == ScalarOp::Fmod) return a - quotient * divisor;
  return select(by_zero, a.like(0), select(by_minus_one, -a, quotient));
}

/// By repeated squaring. The reciprocal of any integer but 1 and -1 truncates to 0.
Reg integer_power(const Reg& base, const Reg& exponent) {
  Ir& ir = *base.ir;
  const int lanes = std::max(base.lanes, exponent.lanes);
  const Variable result = ir.variable(splat(base.like(1), lanes));
  const Variable square = ir.variable(base);
  const Variable bits = ir.variable(bitcast(exponent, bits_dtype(exponent.dtype)));
  ir.repeat([&] { return any_lane(bits.get() > 0); },
            [&] {
              result.set(select((bits.get() & 1) > 0, result.get() * square.get(), result.get()));
              square.set(square.get() * square.get());
              bits.set(bits.get() >> 1);
            });
  if (!is_signed(base.dtype)) return result.get();
  return select((exponent < 0) & ((base > 1) | (base < -1)), base.like(0), result.get());
}

Reg shift(ScalarOp op, const Reg& x, const Reg& amount) {
  const int width = bit_width(x.dtype);
  const Reg is_short = bitcast(amount, bits_dtype(x.dtype)) < width;
  if (op == ScalarOp::ShiftRight && is_signed(x.dtype))
    return x >> select(is_short, amount, x.like(width - 1));
  return select(is_short, op == ScalarOp::ShiftLeft ? x << amount : x >> amount, x.like(0));
}

Reg extreme(ScalarOp op, const Reg& a, const Reg& b) {
  const Reg chosen = op == ScalarOp::Maximum ? greater(a, b) : lesser(a, b);
  return is_float(a.dtype) ? select(is_nan(a), a, chosen) : chosen;
}

/// Each 32-bit word has a 64-bit lane of its own, so that a multiplication gives both halves of its product.
Reg philox(const Reg& counter, const Reg& key) {
  constexpr std::uint64_t kLow = 0xffffffff;
  std::array words{counter, counter >> 32, counter.like(0), counter.like(0)};
  for (std::uint64_t round = 0; round < Philox::kRounds; ++round) {
    const Reg first = (words[0] & kLow) * Philox::kMultipliers[0];
    const Reg second = (words[2] & kLow) * Philox::kMultipliers[1];
    words = {(second >> 32) ^ words[1] ^ (key + round * Philox::kKeySteps[0]), second,
             (first >> 32) ^ words[3] ^ ((key >> 32) + round * Philox::kKeySteps[1]), first};
  }
  return (words[1] << 32) | (words[0] & kLow);
}

Reg math_function(ScalarOp op, const std::vector<Reg>& operands) {
  const Reg& x = operands.front();
  if (x.dtype != DType::Float32) return library_function(op, operands);
  switch (op) {
    case ScalarOp::Exp: return inline_exp(x);
    case ScalarOp::Exp2: return inline_exp2(x);
    case ScalarOp::Expm1: return inline_expm1(x);
    case ScalarOp::Log1p: return inline_log1p(x);
    case ScalarOp::Log: return inline_log(x);
    case ScalarOp::Log2: return inline_log2(x);
    case ScalarOp::Log10: return inline_log10(x);
    case ScalarOp::Cbrt: return inline_cbrt(x);
    case ScalarOp::Atan: return inline_atan(x);
    case ScalarOp::Tanh: return inline_tanh(x);
    case ScalarOp::Erf: return inline_erf(x);
    case ScalarOp::Sin: return inline_sin(x);
    case ScalarOp::Cos: return inline_cos(x);
    default: return wide_function(op, operands);
  }
}

}  // namespace

Reg apply(ScalarOp op, DType dtype, const std::vector<Reg>& operands) {
  const Reg& a = operands.front();
  const Reg& b = operands.back();
  const bool floats = is_float(a.dtype);
  switch (op) {
    case ScalarOp::Cast: return cast(a, dtype);
    case ScalarOp::Bitcast:
      return a.dtype == DType::Bool || dtype == DType::Bool ? cast(a, dtype) : bitcast(a, dtype);
    case ScalarOp::Negative: return -a;
    case ScalarOp::Abs: return floats ? intrinsic("fabs", operands) : greater(a, is_signed(dtype) ? -a : a);
    case ScalarOp::Not: return ~a;
    case ScalarOp::Floor:
    case ScalarOp::Ceil:
    case ScalarOp::Trunc:
    case ScalarOp::Round:
    case ScalarOp::Sqrt:
    case ScalarOp::CopySign: return intrinsic(info(op).name, operands);
    case ScalarOp::Add: return a + b;
    case ScalarOp::Subtract: return a - b;
    case ScalarOp::Multiply: return a * b;
    case ScalarOp::Divide: return floats ? a / b : divide_integers(op, a, b);
    case ScalarOp::Fmod:
      if (dtype == DType::Float32) return wide_function(op, operands);
      return floats ? a % b : divide_integers(op, a, b);
    case ScalarOp::Maximum:
    case ScalarOp::Minimum: return extreme(op, a, b);
    case ScalarOp::And: return a & b;
    case ScalarOp::Or: return a | b;
    case ScalarOp::Xor: return a ^ b;
    case ScalarOp::ShiftLeft:
    case ScalarOp::ShiftRight: return shift(op, a, b);
    case ScalarOp::Equal: return equal(a, b);
    case ScalarOp::NotEqual: return ~equal(a, b);
    case ScalarOp::Less: return a < b;
    case ScalarOp::LessEqual: return a <= b;
    case ScalarOp::Pow: return floats ? math_function(op, operands) : integer_power(a, b);
    case ScalarOp::Philox: return philox(a, b);
    case ScalarOp::Where: return select(a, operands[1], b);
    case ScalarOp::Fma: return floats ? intrinsic("fma", operands) : a * operands[1] + b;
    default: return math_function(op, operands);
  }
}

Reg reduce_lanes(ScalarOp op, Reg x, int lanes) {
  while (x.lanes > lanes) {
    const int half = x.lanes / 2;
    x = apply(op, x.dtype, {slice(x, 0, half), slice(x, half, half)});
  }
  return x;
}

}  // namespace tarry::cpu
