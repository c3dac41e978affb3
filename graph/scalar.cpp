// Conversions between floats are done on integers. The processor's would follow the rounding mode and the
// flushing of subnormals that the host program has set, and would round twice on the way to 16 bits.

#include "tarry/scalar.h"

#include <algorithm>
#include <cmath>

#include "graph/dtype_traits.h"
#include "graph/float_format.h"

namespace tarry {
namespace {

/// The code of the float nearest to `digits * 2^exponent`, with ties to even. It may be past the largest.
inline std::uint64_t nearest_code(std::uint64_t digits, int exponent, int fraction, int bias) {
  if (digits == 0) return 0;
  const int unused = std::countl_zero(digits);
  digits <<= unused;
  const int biased = exponent + 63 - unused + bias;
  const int dropped = 63 - fraction + std::max(0, 1 - biased);
  if (dropped > 64) return 0;
  const std::uint64_t kept = digits >> 1 >> (dropped - 1);
  const std::uint64_t rest = digits << (64 - dropped);
  const bool up = (rest | (kept & 1)) > std::uint64_t{1} << 63;
  // The leading digit adds 1 to the exponent, and so does a carry out of the fraction.
  return (static_cast<std::uint64_t>(std::max(biased, 1) - 1) << fraction) + kept + (up ? 1 : 0);
}

/// An IEEE 754 format, as constants, since each call that records a number converts it.
template <DType kDType>
struct Format {
  static constexpr int kFraction = FloatFormat(kDType).fraction;
  static constexpr int kBias = FloatFormat(kDType).bias;
  static constexpr std::uint64_t kSign = FloatFormat(kDType).sign;
  static constexpr std::uint64_t kLeastNormal = std::uint64_t{1} << kFraction;
  static constexpr std::uint64_t kInfinity = FloatFormat(kDType).overflow;

  static std::uint64_t nearest(std::uint64_t digits, int exponent) {
    return std::min(nearest_code(digits, exponent, kFraction, kBias), kInfinity);
  }
};
using Half = Format<DType::Float16>;
using Brain = Format<DType::BFloat16>;
using Single = Format<DType::Float32>;
using Double = Format<DType::Float64>;

template <class From, class To>
std::uint64_t convert(std::uint64_t bits) {
  const std::uint64_t sign = (bits & From::kSign) != 0 ? To::kSign : 0;
  const std::uint64_t magnitude = bits & (From::kSign - 1);
  const std::uint64_t fraction = bits & (From::kLeastNormal - 1);
  if (magnitude >= From::kInfinity) {
    // A NaN becomes quiet, and keeps the top of its payload.
    const std::uint64_t payload = fraction << (64 - From::kFraction) >> (64 - To::kFraction);
    return sign | To::kInfinity | (fraction != 0 ? To::kLeastNormal / 2 | payload : 0);
  }
  const auto biased = static_cast<int>(magnitude >> From::kFraction);
  return sign | To::nearest(biased > 0 ? fraction | From::kLeastNormal : fraction,
                            std::max(biased, 1) - From::kBias - From::kFraction);
}

template <class From>
double widen(std::uint64_t bits) {
  return std::bit_cast<double>(convert<From, Double>(bits));
}

/// `bits` are those of a float64, an int64, or else an unsigned integer.
template <class To>
std::uint64_t round_to(std::uint64_t bits, DType held_as) {
  if (is_float(held_as)) return convert<Double, To>(bits);
  const bool negative = is_signed(held_as) && static_cast<std::int64_t>(bits) < 0;
  return negative ? To::kSign | To::nearest(0 - bits, 0) : To::nearest(bits, 0);
}

double widen_storage_only(std::uint64_t bits, const FloatFormat& format) {
  const std::uint64_t code = bits & format.mask;
  const double sign = (bits & format.sign) != 0 ? -1 : 1;
  if (format.specials == FloatSpecials::Ieee && code == format.overflow) return sign * HUGE_VAL;
  const bool is_minus_zero = sign < 0 && code == 0;
  if (code > format.largest || (is_minus_zero && format.specials == FloatSpecials::NanIsMinusZero))
    return std::copysign(NAN, sign);
  const int exponent = static_cast<int>(code >> format.fraction) - format.bias;
  const std::uint64_t one = std::uint64_t{1} << format.fraction;
  const std::uint64_t digits = exponent < format.min_exponent() ? code : one + code % one;
  return sign *
         std::ldexp(static_cast<double>(digits), std::max(exponent, format.min_exponent()) - format.fraction);
}

/// `bits` are as for `round_to`.
std::uint64_t round_to_storage_only(std::uint64_t bits, DType held_as, const FloatFormat& format) {
  const bool negative = !is_unsigned(held_as) && static_cast<std::int64_t>(bits) < 0;
  std::uint64_t digits = negative ? 0 - bits : bits;
  int exponent = 0;
  if (is_float(held_as)) {
    const std::uint64_t code = bits & ~Double::kSign;
    if (code > Double::kInfinity) return format.nan | (negative ? format.sign : 0);
    const auto biased = static_cast<int>(code >> Double::kFraction);
    digits = biased > 0 ? code % Double::kLeastNormal + Double::kLeastNormal : code;
    exponent = std::max(biased, 1) - Double::kBias - Double::kFraction;
  }
  if (format.is_exponent_only()) {
    if (negative || digits == 0) return format.nan;
    // Its codes are one less than those of a format that also has a zero.
    return std::clamp<std::uint64_t>(nearest_code(digits, exponent, 0, format.bias + 1), 1,
                                     format.overflow + 1) -
           1;
  }
  const std::uint64_t code =
      std::min(nearest_code(digits, exponent, format.fraction, format.bias), format.overflow);
  const bool has_sign = negative && (code != 0 || format.specials != FloatSpecials::NanIsMinusZero);
  return has_sign ? code | format.sign : code;
}

/// The bits that hold a value.
std::uint64_t used_bits(DType dtype) { return ~std::uint64_t{0} >> (64 - traits_of(dtype).bits); }

std::uint64_t saturate(double value, DType dtype) {
  if (std::isnan(value)) return 0;
  if (value <= lowest(dtype).to_double()) return lowest(dtype).bits_as(dtype);
  if (value >= highest(dtype).to_double()) return highest(dtype).bits_as(dtype);
  if (is_unsigned(dtype)) return static_cast<std::uint64_t>(value);
  return Scalar(static_cast<std::int64_t>(value)).bits_as(dtype);
}

}  // namespace

Scalar Scalar::from_bits(std::uint64_t bits, DType dtype) {
  switch (dtype) {
    case DType::Bool: return (bits & 0xff) != 0;
    case DType::Float16: return widen<Half>(bits);
    case DType::BFloat16: return widen<Brain>(bits);
    case DType::Float32: return widen<Single>(bits);
    case DType::Float64: return std::bit_cast<double>(bits);
    default: break;
  }
  if (is_float(dtype)) return widen_storage_only(bits, FloatFormat(dtype));
  if (is_unsigned(dtype)) return bits & used_bits(dtype);
  const int unused = 64 - traits_of(dtype).bits;
  return static_cast<std::int64_t>(bits << unused) >> unused;
}

bool Scalar::fits(DType dtype) const {
  if (!is_integer(held_as_) || !is_integer(dtype)) return true;
  const Scalar converted = from_bits(bits_, dtype);
  return converted.bits_ == bits_ && converted.held_as_ == held_as_;
}

double Scalar::to_double() const {
  return std::bit_cast<double>(is_float(held_as_) ? bits_ : round_to<Double>(bits_, held_as_));
}

std::uint64_t Scalar::bits_as(DType dtype) const {
  switch (dtype) {
    case DType::Bool: return (is_float(held_as_) ? bits_ & ~Double::kSign : bits_) != 0 ? 1 : 0;
    case DType::Float16: return round_to<Half>(bits_, held_as_);
    case DType::BFloat16: return round_to<Brain>(bits_, held_as_);
    case DType::Float32: return round_to<Single>(bits_, held_as_);
    case DType::Float64: return std::bit_cast<std::uint64_t>(to_double());
    default: break;
  }
  if (is_float(dtype)) return round_to_storage_only(bits_, held_as_, FloatFormat(dtype));
  return used_bits(dtype) & (is_float(held_as_) ? saturate(to_double(), dtype) : bits_);
}

}  // namespace tarry
