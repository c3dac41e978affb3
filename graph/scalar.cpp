// Conversions between floats are done on integers. The processor's would follow the rounding mode and the
// flushing of subnormals that the host program has set, and would round twice on the way to 16 bits.

#include "tarry/scalar.h"

#include <algorithm>
#include <cmath>

#include "graph/dtype_traits.h"

namespace tarry {
namespace {

/// The IEEE 754 layout of a float dtype: a sign, a biased exponent and a fraction.
template <DType kDType>
struct Format {
  static constexpr int kBits = bit_width(kDType);
  static constexpr int kFraction = traits_of(kDType).digits - 1;
  static constexpr int kBias = traits_of(kDType).max_exponent - 1;
  static_assert(kBias == (1 << (kBits - kFraction - 2)) - 1, "the exponent takes the remaining bits");
  static constexpr std::uint64_t kSign = std::uint64_t{1} << (kBits - 1);
  static constexpr std::uint64_t kLeastNormal = std::uint64_t{1} << kFraction;
  static constexpr std::uint64_t kInfinity = kSign - kLeastNormal;

  /// The bits of the float nearest to `digits * 2^exponent`, with ties to even.
  static std::uint64_t nearest(std::uint64_t digits, int exponent) {
    if (digits == 0) return 0;
    const int unused = std::countl_zero(digits);
    digits <<= unused;
    const int biased = exponent + 63 - unused + kBias;
    if (biased > 2 * kBias) return kInfinity;
    const int dropped = 63 - kFraction + std::max(0, 1 - biased);
    if (dropped > 64) return 0;
    const std::uint64_t kept = digits >> 1 >> (dropped - 1);
    const std::uint64_t rest = digits << (64 - dropped);
    const bool up = (rest | (kept & 1)) > std::uint64_t{1} << 63;
    // The leading digit adds 1 to the exponent, and so does a carry out of the fraction.
    return (std::max(biased, 1) - 1) * kLeastNormal + kept + (up ? 1 : 0);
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

std::uint64_t saturate(double value, DType dtype) {
  if (std::isnan(value)) return 0;
  if (value <= lowest(dtype).to_double()) return lowest(dtype).bits_as(dtype);
  if (value >= highest(dtype).to_double()) return highest(dtype).bits_as(dtype);
  if (is_unsigned(dtype)) return static_cast<std::uint64_t>(value);
  return Scalar(static_cast<std::int64_t>(value)).bits_as(dtype);
}

}  // namespace

Scalar Scalar::from_bits(std::uint64_t bits, DType dtype) {
  const int unused = 64 - bit_width(dtype);
  switch (dtype) {
    case DType::Bool: return (bits & 0xff) != 0;
    case DType::Float16: return widen<Half>(bits);
    case DType::BFloat16: return widen<Brain>(bits);
    case DType::Float32: return widen<Single>(bits);
    case DType::Float64: return std::bit_cast<double>(bits);
    case DType::Int8:
    case DType::Int16:
    case DType::Int32:
    case DType::Int64: return static_cast<std::int64_t>(bits << unused) >> unused;
    case DType::UInt8:
    case DType::UInt16:
    case DType::UInt32:
    case DType::UInt64: return bits & all_bits(dtype);
  }
  throw_unknown(dtype);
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
    case DType::Int8:
    case DType::Int16:
    case DType::Int32:
    case DType::Int64:
    case DType::UInt8:
    case DType::UInt16:
    case DType::UInt32:
    case DType::UInt64: return all_bits(dtype) & (is_float(held_as_) ? saturate(to_double(), dtype) : bits_);
  }
  throw_unknown(dtype);
}

}  // namespace tarry
