#include "kernels/cpu/math/inline_math.h"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/cpu/isa/vector_ops.h"
#include "kernels/cpu/math/library_math.h"
#include "kernels/cpu/math/polynomial.h"

namespace tarry::cpu {
namespace {

using Real = long double;

constexpr Real kLn2 = std::numbers::ln2_v<Real>;
constexpr Real kHalfPi = std::numbers::pi_v<Real> / 2;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Adding this rounds a float to an integer, which the sum then has in its low bits.
constexpr float kRounder = 0x1.8p23F;

Reg fma(const Reg& a, const Reg& b, const Reg& c) { return intrinsic("fma", {a, b, c}); }
Reg bits_of(const Reg& x) { return bitcast(x, DType::Int32); }
Reg float_of(const Reg& bits) { return bitcast(bits, DType::Float32); }

Reg evaluate(const Polynomial& polynomial, const Reg& x) {
  Reg sum = x.like(polynomial.back());
  for (auto term = polynomial.rbegin() + 1; term != polynomial.rend(); ++term)
    sum = fma(sum, x, x.like(*term));
  return sum;
}

/// `x - n * unit`, with the unit taken in several floats so that its low bits are not lost.
Reg reduce(Reg x, const Reg& n, Real unit, int floats) {
  for (int part = 0; part < floats; ++part) {
    const auto leading = static_cast<float>(unit);
    x = fma(n, x.like(-leading), x);
    unit -= leading;
  }
  return x;
}

Reg evaluate(const Pieces& pieces, const Reg& x) {
  const Reg size = lesser(x.like(pieces.limit), intrinsic("fabs", {x}));
  const Reg index = bits_of(fma(size, x.like(pieces.scale), x.like(1))) >> Pieces::kIndexShift;
  const Reg t = size - look_up(pieces.centres, index);
  Reg sum = look_up(pieces.coefficients.back(), index);
  for (int power = Pieces::kTerms - 2; power > 0; --power)
    sum = fma(sum, t, look_up(pieces.coefficients[power], index));
  const Reg constant = look_up(pieces.coefficients[0], index);
  return intrinsic("copysign", {fma(sum, t, pieces.splits_slope ? greater(t, constant) : constant), x});
}

/// The sine of `x` plus so many quarter turns.
Reg sine(ScalarOp op, const Reg& x, int quarter_turns) {
  constexpr Real kRange = 0.63;  // The square of an eighth of a turn, and a little more.
  static const Polynomial sin_rest =
      fit([](Real s) { return (std::sin(std::sqrt(s)) / std::sqrt(s) - 1) / s; }, 0, kRange, 4);
  static const Polynomial cos_rest =
      fit([](Real s) { return (std::cos(std::sqrt(s)) - 1) / s; }, 0, kRange, 4);

  const Reg size = intrinsic("fabs", {x});
  const Reg rounded = fma(size, x.like(1 / kHalfPi), x.like(kRounder));
  const Reg r = reduce(size, rounded - kRounder, kHalfPi, 3);
  const Reg square = r * r;
  const Reg sin = fma(evaluate(sin_rest, square) * square, r, r);
  const Reg cos = fma(evaluate(cos_rest, square), square, x.like(1));

  const Reg quadrant = bits_of(rounded) + quarter_turns;
  const Reg flips = op == ScalarOp::Sin ? (quadrant << 30) ^ bits_of(x) : quadrant << 30;
  const Reg unsigned_result = select((quadrant << 31) < 0, cos, sin);
  const Reg result = float_of(bits_of(unsigned_result) ^ (flips & std::numeric_limits<std::int32_t>::min()));
  return from_libm_beyond(0x1p15, op, x, result);
}

/// The natural logarithm times `factor`.
Reg logarithm(const Reg& x, Real factor) {
  constexpr float kRootHalf = std::numbers::sqrt2_v<float> / 2;
  static const Polynomial rest =
      fit([](Real f) { return (std::log1p(f) - f) / (f * f); }, kRootHalf - 1, 2 * kRootHalf - 1, 9);

  // x is m * 2^e, with m within a factor of root 2 of 1.
  const Reg is_subnormal = x < std::numeric_limits<float>::min();
  const Reg bits = bits_of(select(is_subnormal, x * 0x1p23, x));
  const Reg exponent = (bits - std::bit_cast<std::int32_t>(kRootHalf)) >> 23;
  const Reg f = float_of(bits - (exponent << 23)) - 1;
  const Reg e = convert(select(is_subnormal, exponent - 23, exponent), DType::Float32);

  // Each constant is taken as two floats.
  const auto octave = static_cast<float>(kLn2 * factor);
  const auto slope = static_cast<float>(factor);
  const Reg bend = evaluate(rest, f) * f;
  const Reg small = fma(factor == 1 ? bend : fma(bend, x.like(slope), x.like(factor - slope)), f,
                        e * (kLn2 * factor - octave));
  const Reg result = fma(e, x.like(octave), factor == 1 ? small + f : fma(f, x.like(slope), small));
  const Reg at_most_zero = select(x < 0, x.like(std::numeric_limits<float>::quiet_NaN()), x.like(-kInfinity));
  return select(x <= 0, at_most_zero, select(x < kInfinity, result, x));
}

}  // namespace

Reg inline_exp(const Reg& x) {
  static const Polynomial rest = fit([](Real r) { return std::expm1(r) / r; }, -0.3466L, 0.3466L, 6);
  const Reg bounded = greater(x.like(-104), lesser(x.like(89), x));
  const Reg n = fma(bounded, x.like(1 / kLn2), x.like(kRounder)) - kRounder;
  const Reg r = reduce(bounded, n, kLn2, 2);
  return scale_by_power_of_two(fma(evaluate(rest, r), r, x.like(1)), n);
}

Reg inline_exp2(const Reg& x) {
  static const Polynomial rest = fit([](Real r) { return std::expm1(r * kLn2) / r; }, -0.5L, 0.5L, 6);
  const Reg bounded = greater(x.like(-151), lesser(x.like(129), x));
  const Reg n = (bounded + kRounder) - kRounder;
  return scale_by_power_of_two(fma(evaluate(rest, bounded - n), bounded - n, x.like(1)), n);
}

Reg inline_log(const Reg& x) { return logarithm(x, 1); }
Reg inline_log2(const Reg& x) { return logarithm(x, std::numbers::log2e_v<Real>); }
Reg inline_log10(const Reg& x) { return logarithm(x, std::numbers::log10e_v<Real>); }

Reg inline_cbrt(const Reg& x) {
  // A third of the bits is a third of the exponent, and within 4%. Newton's method does the rest.
  constexpr std::int32_t kBias = std::bit_cast<std::int32_t>(0.9832F) / 3 * 2;
  const Reg given = intrinsic("fabs", {x});
  const Reg is_tiny = given < 0x1p-48;
  const Reg size = select(is_tiny, given * 0x1p96, given);
  Reg root = float_of(convert(convert(bits_of(size), DType::Float32) * (1.0 / 3), DType::Int32) + kBias);
  for (int step = 0; step < 2; ++step) root = fma(size / (root * root) - root, x.like(1.0 / 3), root);
  // The last residual is exact, so that a cube's root is.
  const Reg square = root * root;
  const Reg residual = fma(fma(-root, root, square), root, fma(-square, root, size));
  root = root + residual / (square * 3);
  const Reg result = intrinsic("copysign", {select(is_tiny, root * 0x1p-32, root), x});
  return select((given > 0) & (given < kInfinity), result, x);
}

Reg inline_atan(const Reg& x) {
  static const Polynomial rest =
      fit([](Real s) { return (std::atan(std::sqrt(s)) / std::sqrt(s) - 1) / s; }, 0, 1, 10);
  const Reg size = intrinsic("fabs", {x});
  const Reg steep = size > 1;
  const Reg t = select(steep, x.like(1) / size, size);
  const Reg square = t * t;
  const Reg small = evaluate(rest, square) * square;
  const auto leading = static_cast<float>(kHalfPi);
  const Reg from_upright = (x.like(leading) - t) + fma(-small, t, x.like(kHalfPi - leading));
  return intrinsic("copysign", {select(steep, from_upright, fma(small, t, t)), x});
}

Reg inline_tanh(const Reg& x) {
  static const Pieces pieces([](Real t) { return std::tanh(t); }, 9.7F);
  return evaluate(pieces, x);
}

Reg inline_erf(const Reg& x) {
  static const Pieces pieces([](Real t) { return std::erf(t); }, 4.2F);
  return evaluate(pieces, x);
}

Reg inline_sin(const Reg& x) { return sine(ScalarOp::Sin, x, 0); }
Reg inline_cos(const Reg& x) { return sine(ScalarOp::Cos, x, 1); }

}  // namespace tarry::cpu
