#include "kernels/cpu/math/wide_math.h"

#include <array>
#include <bit>
#include <limits>
#include <numbers>

#include "graph/fail.h"
#include "kernels/cpu/math/coefficients.h"
#include "kernels/cpu/math/horner.h"
#include "kernels/cpu/math/library_math.h"

namespace tarry::cpu {
namespace {

namespace numbers = std::numbers;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
/// Adding this rounds a double to an integer, and leaves that integer in the low bits of the sum.
constexpr double kRounder = 0x1.8p52;

Reg magnitude(const Reg& x) { return intrinsic("fabs", {x}); }
Reg root(const Reg& x) { return intrinsic("sqrt", {x}); }
Reg whole(const Reg& x) { return intrinsic("trunc", {x}); }
Reg signed_as(const Reg& x, const Reg& sign) { return intrinsic("copysign", {x, sign}); }
Reg is(const Reg& x, double number) { return equal(x, x.like(number)); }
Reg bits_of(const Reg& x) { return bitcast(x, DType::UInt64); }
Reg float_of(const Reg& bits) { return bitcast(bits, DType::Float64); }
Reg wide(const Reg& x) { return convert(x, DType::Float64); }
Reg narrow(const Reg& x) { return convert(x, DType::Float32); }

constexpr double odd(int k) { return 2 * k + 1; }
constexpr double factorial(int k) { return k < 2 ? 1 : k * factorial(k - 1); }

/// The coefficients `1 / divisor(k)` of a Taylor series. The C++ compiler divides, so that the host's
/// rounding mode cannot reach a kernel.
template <int kTerms>
consteval std::array<double, kTerms> taylor(auto divisor) {
  std::array<double, kTerms> coefficients{};
  for (int k = 0; k < kTerms; ++k) coefficients[k] = 1 / divisor(k);
  return coefficients;
}
constexpr auto kExpm1 = taylor<8>([](int k) { return factorial(k + 1); });    // expm1(r) / r, in r.
constexpr auto kAtanh = taylor<6>(odd);                                       // atanh(s) / s, in s^2.
constexpr auto kAtan = taylor<10>(odd);                                       // atan(t) / t, in -t^2.
constexpr auto kSin = taylor<6>([](int k) { return factorial(2 * k + 1); });  // sin(r) / r, in -r^2.
constexpr auto kCos = taylor<6>([](int k) { return factorial(2 * k); });      // cos(r), in -r^2.
constexpr auto kAsin = taylor<11>([](int k) {                                 // asin(x) / x, in x^2.
  return odd(k) * (1 << 2 * k) * factorial(k) * factorial(k) / factorial(2 * k);
});

/// `exp(x) - less`. `x` is clamped to 200 either way, where a float32 result is long since infinite or 0.
Reg exponential(const Reg& x, double less = 0) {
  const Reg bounded = greater(x.like(-200), lesser(x.like(200), x));
  const Reg rounded = fma(bounded, x.like(numbers::log2e), x.like(kRounder + 1023));
  const Reg r = fma(rounded - (kRounder + 1023), x.like(-numbers::ln2), bounded);
  const Reg power = float_of(bits_of(rounded) << 52);
  return fma(power, r * horner(kExpm1, r), power - less);
}

/// By log(m) = 2 * atanh((m - 1) / (m + 1)). `x` must not be a subnormal float64, which no float32 is.
Reg logarithm(const Reg& x) {
  // x is m * 2^e, with m between sqrt(1/2) and sqrt(2).
  constexpr std::uint64_t kOne = std::bit_cast<std::uint64_t>(1.0);
  const Reg biased = (bits_of(x) + (kOne - std::bit_cast<std::uint64_t>(numbers::sqrt2 / 2))) >> 52;
  const Reg m = float_of(bits_of(x) - (biased << 52) + kOne);
  const Reg e = float_of(biased | std::bit_cast<std::uint64_t>(kRounder)) - (kRounder + 1023);
  const Reg s = (m - 1) / (m + 1);
  const Reg result = fma(s + s, horner(kAtanh, s * s), e * numbers::ln2);
  const Reg at_most_zero = select(x < 0, x.like(kNaN), x.like(-kInfinity));
  return select(x <= 0, at_most_zero, select(x < kInfinity, result, x));
}

/// atan2.
Reg angle(const Reg& y, const Reg& x) {
  const Reg steep = magnitude(y) > magnitude(x);
  const Reg low = select(steep, magnitude(x), magnitude(y));
  const Reg high = select(steep, magnitude(y), magnitude(x));
  // Past pi / 8, it is pi / 4 + atan((t - 1) / (t + 1)), whose series converges sooner.
  const Reg far = low > high * (numbers::sqrt2 - 1);
  const Reg t = select(far, low - high, low) / select(far, low + high, high);
  const Reg eighth = x.like(numbers::pi / 4);
  Reg result = fma(t, horner(kAtan, -(t * t)), select(far, eighth, x.like(0)));
  result = select(equal(low, high), lesser(high * 0x1p200, eighth), result);  // Two zeros, or two infinities.
  result = select(steep, x.like(numbers::pi / 2) - result, result);
  return signed_as(select(bitcast(x, DType::Int64) < 0, x.like(numbers::pi) - result, result), y);
}

/// Beyond 1/2, asin(x) is pi / 2 - 2 * asin(sqrt((1 - x) / 2)). That keeps pi / 2 - asin(x) accurate near 1.
Reg arcsine(const Reg& x) {
  const Reg far = magnitude(x) > 0.5;
  const Reg square = select(far, fma(magnitude(x), x.like(-0.5), x.like(0.5)), x * x);
  const Reg near = select(far, root(square), magnitude(x)) * horner(kAsin, square);
  return signed_as(select(far, fma(near, x.like(-2), x.like(numbers::pi / 2)), near), x);
}

Reg tangent(const Reg& x) {
  constexpr double kRestOfHalfPi = 0x1.1a62633145c07p-54;
  const Reg rounded = fma(x, x.like(2 * numbers::inv_pi), x.like(kRounder));
  const Reg n = rounded - kRounder;
  const Reg r = fma(n, x.like(-kRestOfHalfPi), fma(n, x.like(-numbers::pi / 2), x));
  const Reg sin = r * horner(kSin, -(r * r));
  const Reg cos = horner(kCos, -(r * r));
  const Reg is_odd_quadrant = (bits_of(rounded) & 1) > 0;
  return select(is_odd_quadrant, -cos, sin) / select(is_odd_quadrant, sin, cos);
}

/// erfc. Its fall, exp(-x^2), is a factor of its own, so the tail is as accurate as the rest.
Reg complementary_error(const Reg& x) {
  const Reg size = lesser(x.like(kErfcLimit), magnitude(x));
  const Reg t = x.like(kErfcPole) / (size + kErfcPole);
  const Reg tail = exponential(-(size * size)) * t * horner(coefficients::kErfc, t);
  return select(x < 0, x.like(2) - tail, tail);
}

Reg power(const Reg& x, const Reg& y) {
  const Reg size = narrow(exponential(wide(y) * logarithm(wide(magnitude(x)))));
  const Reg is_whole = equal(whole(y), y);
  const Reg is_odd = is_whole & ~equal(whole(y * 0.5), y * 0.5);
  const Reg result = select(is_odd, signed_as(size, x), size);
  const Reg is_one = is(y, 0) | is(x, 1) | (is(x, -1) & is(magnitude(y), kInfinity));
  return select(is_one, x.like(1), select((x < 0) & (x > -kInfinity) & ~is_whole, x.like(kNaN), result));
}

/// fmod, which is exact while the quotient is below 2^28: float64 cannot then round it up to an integer.
Reg remainder(const Reg& a, const Reg& b) {
  const Reg quotient = whole(wide(a) / wide(b));
  const Reg rest = signed_as(narrow(fma(-quotient, wide(b), wide(a))), a);
  const Variable result = a.ir->variable(select(magnitude(a) < magnitude(b), a, rest));
  a.ir->branch(any_lane(magnitude(quotient) >= 0x1p28), [&] { result.set(a % b); });
  return result.get();
}

Reg in_float64(ScalarOp op, const Reg& x, const Reg& other) {
  const Reg one = x.like(1);
  // Below `limit` the function is `x`, to a small part of a float32's last place.
  const auto from = [&](double limit, const Reg& result) { return select(magnitude(x) < limit, x, result); };
  switch (op) {
    case ScalarOp::Exp10: return exponential(x * numbers::ln10);
    case ScalarOp::Erfc: return complementary_error(x);
    case ScalarOp::Asin: return arcsine(x);
    case ScalarOp::Acos: return x.like(numbers::pi / 2) - arcsine(x);
    case ScalarOp::Atan2: return angle(x, other);
    case ScalarOp::Asinh: return from(0x1p-13, signed_as(logarithm(magnitude(x) + root(fma(x, x, one))), x));
    case ScalarOp::Acosh: return select(x < 1, x.like(kNaN), logarithm(x + root(fma(x, x, -one))));
    case ScalarOp::Atanh: return from(0x1p-13, logarithm((one + x) / (one - x)) * 0.5);
    case ScalarOp::Sinh: {
      const Reg growth = exponential(magnitude(x), 1);
      return signed_as((growth + growth / (growth + 1)) * 0.5, x);
    }
    case ScalarOp::Cosh: {
      const Reg e = exponential(x);
      return (e + one / e) * 0.5;
    }
    case ScalarOp::Hypot:
      return select(is(magnitude(x), kInfinity) | is(magnitude(other), kInfinity), x.like(kInfinity),
                    root(fma(x, x, other * other)));
    default: internal_error("a float32 function has no definition");
  }
}

}  // namespace

Reg wide_function(ScalarOp op, const std::vector<Reg>& operands) {
  const int lanes = std::max(operands.front().lanes, operands.back().lanes);
  const Reg x = splat(operands.front(), lanes);
  const Reg other = splat(operands.back(), lanes);
  switch (op) {
    case ScalarOp::Tan: return from_libm_beyond(0x1p30, op, x, narrow(tangent(wide(x))));
    case ScalarOp::Pow: return power(x, other);
    case ScalarOp::Fmod: return remainder(x, other);
    default: return narrow(in_float64(op, wide(x), wide(other)));
  }
}

}  // namespace tarry::cpu
