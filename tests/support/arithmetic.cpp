#include "tests/support/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <string>

#include "graph/dtype_traits.h"

namespace tarry::testing {
namespace {

using enum ScalarOp;

[[noreturn]] void refuse(ScalarOp op, std::string_view operands) {
  throw std::logic_error(std::string(info(op).name).append(" is not defined on ").append(operands));
}

template <class Real>
Real approximate(ScalarOp op, Real a, Real b) {
  switch (op) {
    case Exp: return std::exp(a);
    case Log: return std::log(a);
    case Tanh: return std::tanh(a);
    case Erf: return std::erf(a);
    case Erfc: return std::erfc(a);
    case Sin: return std::sin(a);
    case Cos: return std::cos(a);
    case Tan: return std::tan(a);
    case Exp2: return std::exp2(a);
    case Exp10: return std::pow(Real{10}, a);
    case Expm1: return std::expm1(a);
    case Log2: return std::log2(a);
    case Log10: return std::log10(a);
    case Log1p: return std::log1p(a);
    case Cbrt: return std::cbrt(a);
    case Asin: return std::asin(a);
    case Acos: return std::acos(a);
    case Atan: return std::atan(a);
    case Sinh: return std::sinh(a);
    case Cosh: return std::cosh(a);
    case Asinh: return std::asinh(a);
    case Acosh: return std::acosh(a);
    case Atanh: return std::atanh(a);
    case Pow: return std::pow(a, b);
    case Atan2: return std::atan2(a, b);
    case Hypot: return std::hypot(a, b);
    default: refuse(op, "floats");
  }
}

template <class Number>
bool compare(ScalarOp op, Number a, Number b) {
  return op == Equal ? a == b : op == NotEqual ? a != b : op == Less ? a < b : a <= b;
}

template <class Real>
Real on_floats(ScalarOp op, Real a, Real b, Real c) {
  switch (op) {
    case Negative: return -a;
    case Abs: return std::abs(a);
    case Floor: return std::floor(a);
    case Ceil: return std::ceil(a);
    case Trunc: return std::trunc(a);
    case Round: return std::nearbyint(a);
    case Sqrt: return std::sqrt(a);
    case Add: return a + b;
    case Subtract: return a - b;
    case Multiply: return a * b;
    case Divide: return a / b;
    case Fmod: return std::fmod(a, b);
    case Maximum: return std::isunordered(a, b) ? a + b : std::max(a, b);
    case Minimum: return std::isunordered(a, b) ? a + b : std::min(a, b);
    case CopySign: return std::copysign(a, b);
    case Fma: return std::fma(a, b, c);
    default: return static_cast<Real>(compute_wide(op, a, b, dtype_of<Real>));
  }
}

std::uint64_t philox(std::uint64_t counter, std::uint64_t key) {
  const auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
  std::array<std::uint32_t, 4> words{low(counter), low(counter >> 32), 0, 0};
  std::array<std::uint32_t, 2> keys{low(key), low(key >> 32)};
  for (int round = 0; round < tarry::Philox::kRounds; ++round) {
    const std::uint64_t first = std::uint64_t{words[0]} * tarry::Philox::kMultipliers[0];
    const std::uint64_t second = std::uint64_t{words[2]} * tarry::Philox::kMultipliers[1];
    words = {low(second >> 32) ^ words[1] ^ keys[0], low(second), low(first >> 32) ^ words[3] ^ keys[1],
             low(first)};
    keys = {keys[0] + tarry::Philox::kKeySteps[0], keys[1] + tarry::Philox::kKeySteps[1]};
  }
  return std::uint64_t{words[1]} << 32 | words[0];
}

// Wide enough for every integer dtype, and for the lowest int64 divided by -1.
__extension__ using Wide = __int128;

/// The caller keeps the low bits, which is how integers wrap.
Wide on_integers(ScalarOp op, Wide a, Wide b, Wide c, DType dtype) {
  const auto word = [](Wide value) { return static_cast<std::uint64_t>(value); };
  const int shift = b < 0 || b >= bit_width(dtype) ? bit_width(dtype) : static_cast<int>(b);
  switch (op) {
    case Negative: return -a;
    case Abs: return a < 0 ? -a : a;
    case Not: return dtype == DType::Bool ? a ^ 1 : ~a;
    case Add: return dtype == DType::Bool ? a | b : a + b;
    case Subtract: return a - b;
    case Multiply: return word(a) * word(b);
    case Divide: return b == 0 ? 0 : a / b;
    case Fmod: return b == 0 ? 0 : a % b;
    case Pow: {
      if (b <= 0) return b == 0 || a == 1 ? 1 : a != -1 ? 0 : b % 2 == 0 ? 1 : -1;
      const std::uint64_t half = word(on_integers(op, a, b / 2, c, dtype));
      return half * half * (b % 2 == 0 ? 1 : word(a));
    }
    case Maximum: return std::max(a, b);
    case Minimum: return std::min(a, b);
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case ShiftLeft: return a << shift;
    case ShiftRight: return a >> shift;
    case Fma: return word(a) * word(b) + word(c);
    case ScalarOp::Philox: return philox(word(a), word(b));
    default: refuse(op, to_string(dtype));
  }
}

}  // namespace

bool is_approximate(ScalarOp op) {
  return (op >= Exp && op <= Atanh) || op == Pow || op == Atan2 || op == Hypot;
}

long double compute_wide(ScalarOp op, double a, double b, DType dtype) {
  return dtype == DType::Float64 ? approximate<long double>(op, a, b) : approximate(op, a, b);
}

std::uint64_t compute(ScalarOp op, std::span<const std::uint64_t> operands, DType from, DType to) {
  if (op == Bitcast) return operands[0];
  if (op == Cast) return Scalar::from_bits(operands[0], from).bits_as(to);
  const auto operand = [&](std::size_t place) {
    return Scalar::from_bits(place < operands.size() ? operands[place] : 0, from);
  };
  if (!is_float(from)) {
    const auto wide = [&](int place) {
      return is_signed(from) ? Wide{operand(place).to_int64()} : Wide{operand(place).bits_as(DType::UInt64)};
    };
    if (is_comparison(op)) return compare(op, wide(0), wide(1)) ? 1 : 0;
    return static_cast<std::uint64_t>(on_integers(op, wide(0), wide(1), wide(2), from)) & all_bits(to);
  }
  const double a = operand(0).to_double();
  const double b = operand(1).to_double();
  const double c = operand(2).to_double();
  if (is_comparison(op)) return compare(op, a, b) ? 1 : 0;
  if (from == DType::Float64) return Scalar(on_floats(op, a, b, c)).bits_as(to);
  return Scalar(on_floats(op, static_cast<float>(a), static_cast<float>(b), static_cast<float>(c)))
      .bits_as(to);
}

}  // namespace tarry::testing
