#include "kernels/cpu/math/inline_math.h"

#include <bit>
#include <limits>
#include <numbers>
#include <ranges>
#include <span>

#include "kernels/cpu/isa/vector_ops.h"
#include "kernels/cpu/math/coefficients.h"
#include "kernels/cpu/math/horner.h"
#include "kernels/cpu/math/library_math.h"

namespace tarry::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr std::int32_t kSignBit = std::numeric_limits<std::int32_t>::min();
/// Adding this rounds a float to an integer, and leaves that integer in the low bits of the sum.
constexpr float kRounder = 0x1.8p23F;

Reg bits_of(const Reg& x) { return bitcast(x, DType::Int32); }
Reg float_of(const Reg& bits) { return bitcast(bits, DType::Float32); }

/// `y` must be positive, or have the sign of `x` already.
Reg with_sign_of(const Reg& x, const Reg& y) { return float_of(bits_of(y) | (bits_of(x) & kSignBit)); }

/// Cody and Waite's range reduction: `x - n * unit`, a part of the unit at a time, so that its low bits
/// count.
Reg reduce_range(Reg x, const Reg& n, std::span<const float> unit) {
  for (const float part : unit) x = fma(n, x.like(-part), x);
  return x;
}

/// `2^n * (1 + r * slope(r))`.
Reg exponential(const Eighths& n, const Reg& r, const auto& slope) {
  const Reg root = look_up(coefficients::kRootsOfTwo, n.count);
  return scale_by_power_of_two(fma(horner(slope, r), root * r, root), n);
}

/// An odd function that is given in pieces. `from_centre(piece, t, value)` computes it at `centre + t`, from
/// its value at the centre.
Reg odd_function(const Pieces& pieces, const Reg& x, auto from_centre) {
  const Reg size = lesser(x.like(pieces.limit), intrinsic("fabs", {x}));
  const Reg piece = bits_of(fma(size, x.like(pieces.scale), x.like(pieces.offset))) >> pieces.shift;
  const Reg result = from_centre(piece, size - look_up(pieces.centres, piece), look_up(pieces.values, piece));
  return with_sign_of(x, result);
}

/// sin(x + quadrants * pi / 2), which is the cosine for one quadrant. Beyond 2^15 the range reduction would
/// lose digits, so libm takes over.
Reg sine(ScalarOp op, const Reg& x, int quadrants) {
  const Reg size = intrinsic("fabs", {x});
  const Reg rounded = fma(size, x.like(2 * std::numbers::inv_pi), x.like(kRounder));
  const Reg r = reduce_range(size, rounded - kRounder, coefficients::kHalfPi);
  const Reg square = r * r;
  const Reg sin = fma(horner(coefficients::kSin, square) * square, r, r);
  const Reg cos = fma(horner(coefficients::kCos, square), square, x.like(1));

  // Bit 0 of the quadrant chooses the polynomial, and bit 1 the sign.
  const Reg quadrant = bits_of(rounded) + quadrants;
  const Reg flips = op == ScalarOp::Sin ? (quadrant << 30) ^ bits_of(x) : quadrant << 30;
  const Reg unsigned_result = select((quadrant << 31) < 0, cos, sin);
  const Reg result = float_of(bits_of(unsigned_result) ^ (flips & kSignBit));
  return from_libm_beyond(0x1p15, op, x, result);
}

/// The `e` for which a normal `x` is `(1 + f) * 2^e`, with `1 + f` between sqrt(1/2) and sqrt(2).
Reg centred_exponent(const Reg& x) {
  constexpr float kRootHalf = std::numbers::sqrt2_v<float> / 2;
  return (bits_of(x) - std::bit_cast<std::int32_t>(kRootHalf)) >> 23;
}

/// `x / 2^e`, if both it and `x` are normal, or `e` is 0.
Reg without_exponent(const Reg& x, const Reg& e) { return float_of(bits_of(x) - (e << 23)); }

/// The logarithm of `(1 + f) * 2^exponent`.
Reg logarithm_of_parts(const Reg& f, const Reg& exponent, const LogBase& base) {
  // It is e * of_2 + (f + bend * f) * of_e, and the small terms are added first.
  const Reg e = convert(exponent, DType::Float32);
  const bool is_natural = base.of_e[0] == 1;
  const Reg bend = horner(coefficients::kLog, f) * f;
  const Reg small =
      fma(is_natural ? bend : fma(bend, f.like(base.of_e[0]), f.like(base.of_e[1])), f, e * base.of_2[1]);
  return fma(e, f.like(base.of_2[0]), is_natural ? small + f : fma(f, f.like(base.of_e[0]), small));
}

/// `result`, where `x` is positive and finite.
Reg with_special_logarithms(const Reg& x, const Reg& result) {
  const Reg at_most_zero = select(x < 0, x.like(std::numeric_limits<float>::quiet_NaN()), x.like(-kInfinity));
  return select(x <= 0, at_most_zero, select(x < kInfinity, result, x));
}

Reg logarithm(const Reg& x, const LogBase& base) {
  const Reg is_subnormal = x < std::numeric_limits<float>::min();
  const Reg normal = select(is_subnormal, x * 0x1p23, x);
  const Reg e = centred_exponent(normal);
  return with_special_logarithms(
      x, logarithm_of_parts(without_exponent(normal, e) - 1, select(is_subnormal, e - 23, e), base));
}

}  // namespace

Reg inline_exp(const Reg& x) {
  // At these bounds the result is already 0 or infinity. NaN passes through them.
  const Reg bounded = greater(x.like(-104), lesser(x.like(89), x));
  const Eighths n = nearest_eighths(bounded, std::numbers::log2e_v<float>);
  return exponential(n, reduce_range(bounded, n.value, coefficients::kLn2), coefficients::kExp);
}

Reg inline_exp2(const Reg& x) {
  const Reg bounded = greater(x.like(-151), lesser(x.like(129), x));
  const Eighths n = nearest_eighths(bounded, 1);
  return exponential(n, bounded - n.value, coefficients::kExp2);
}

Reg inline_expm1(const Reg& x) {
  // 2^n * expm1(r) + (2^n - 1), for a whole n. It is computed at half its size, since 2^128 is no float.
  const Reg bounded = greater(x.like(-18), lesser(x.like(89), x));
  const Reg rounded = fma(bounded, x.like(std::numbers::log2e), x.like(kRounder + 126));
  const Reg r = reduce_range(bounded, rounded - (kRounder + 126), coefficients::kLn2);
  const Reg half_power = float_of(bits_of(rounded) << 23);
  const Reg half = fma(fma(horner(coefficients::kExpm1, r), r * r, r), half_power, half_power - 0.5);
  // Halving would round a subnormal.
  return select(intrinsic("fabs", {x}) < 0x1p-25, x, half + half);
}

Reg inline_log1p(const Reg& x) {
  // The rounded sum gives only the exponent. `f` is x / 2^e + (1 / 2^e - 1), which keeps the low bits of x.
  const Reg sum = x + 1;
  const Reg e = centred_exponent(sum);
  const Reg f = without_exponent(x, e) + fma(without_exponent(x.like(4), e), x.like(0.25), x.like(-1));
  return with_special_logarithms(sum, with_sign_of(x, logarithm_of_parts(f, e, coefficients::kBaseE)));
}

Reg inline_log(const Reg& x) { return logarithm(x, coefficients::kBaseE); }
Reg inline_log2(const Reg& x) { return logarithm(x, coefficients::kBase2); }
Reg inline_log10(const Reg& x) { return logarithm(x, coefficients::kBase10); }

Reg inline_cbrt(const Reg& x) {
  // A third of the bits has a third of the exponent, which is a guess within 4%. Newton's method refines it.
  constexpr std::int32_t kBias = std::bit_cast<std::int32_t>(0.9832F) / 3 * 2;
  const Reg given = intrinsic("fabs", {x});
  const Reg is_tiny = given < 0x1p-48;
  const Reg size = select(is_tiny, given * 0x1p96, given);
  Reg root = float_of(convert(convert(bits_of(size), DType::Float32) * (1.0 / 3), DType::Int32) + kBias);
  for (int step = 0; step < 2; ++step) root = fma(size / (root * root) - root, x.like(1.0 / 3), root);
  // The last step's residual is computed exactly, so that the root of a perfect cube is exact.
  const Reg square = root * root;
  const Reg residual = fma(fma(-root, root, square), root, fma(-square, root, size));
  root = root + residual / (square * 3);
  const Reg result = intrinsic("copysign", {select(is_tiny, root * 0x1p-32, root), x});
  return select((given > 0) & (given < kInfinity), result, x);
}

Reg inline_atan(const Reg& x) {
  // Beyond 1, atan(x) is pi / 2 - atan(1 / x).
  const Reg size = intrinsic("fabs", {x});
  const Reg steep = size > 1;
  const Reg t = select(steep, x.like(1) / size, size);
  const Reg square = t * t;
  const Reg small = horner(coefficients::kAtan, square) * square;
  const Reg reflected =
      (x.like(coefficients::kHalfPi[0]) - t) + fma(-small, t, x.like(coefficients::kHalfPi[1]));
  return intrinsic("copysign", {select(steep, reflected, fma(small, t, t)), x});
}

Reg inline_tanh(const Reg& x) {
  // By the addition formula, tanh(centre + t) is value + (1 - value^2) * t / (t / tanh(t) + value * t). So
  // all the pieces share one polynomial.
  return odd_function(coefficients::kTanh, x, [&](const Reg& /*piece*/, const Reg& t, const Reg& value) {
    const Reg square = t * t;
    const Reg divisor = fma(horner(coefficients::kCoth, square), square, fma(value, t, x.like(1)));
    return fma(fma(-value, value, x.like(1)), t / divisor, value);
  });
}

Reg inline_erf(const Reg& x) {
  return odd_function(coefficients::kErf, x, [](const Reg& piece, const Reg& t, const Reg& value) {
    Reg slope;
    for (const Table& table : coefficients::kErfSlopes | std::views::reverse)
      slope = slope ? fma(slope, t, look_up(table, piece)) : look_up(table, piece);
    // The slope at 0 is a little over 1, where a float is coarse. So the first piece leaves out a term `t`,
    // to be added in place of its value, 0. In every other piece the value is the greater.
    return fma(slope, t, greater(t, value));
  });
}

Reg inline_sin(const Reg& x) { return sine(ScalarOp::Sin, x, 0); }
Reg inline_cos(const Reg& x) { return sine(ScalarOp::Cos, x, 1); }

}  // namespace tarry::cpu
