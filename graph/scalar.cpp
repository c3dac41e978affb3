#include "tarry/scalar.h"

#include <cmath>

#include "graph/dtype_traits.h"

namespace tarry {
namespace {

std::uint64_t saturate(double value, DType dtype) {
  if (std::isnan(value)) return 0;
  if (value <= lowest(dtype).to_double()) return lowest(dtype).bits_as(dtype);
  if (value >= highest(dtype).to_double()) return highest(dtype).bits_as(dtype);
  if (is_unsigned(dtype)) return static_cast<std::uint64_t>(value);
  return Scalar(static_cast<std::int64_t>(value)).bits_as(dtype);
}

template <class Half>
float widen(std::uint64_t bits) {
  return static_cast<float>(std::bit_cast<Half>(static_cast<std::uint16_t>(bits)));
}

}  // namespace

Scalar Scalar::from_bits(std::uint64_t bits, DType dtype) {
  const int unused = 64 - bit_width(dtype);
  switch (dtype) {
    case DType::Bool: return (bits & 0xff) != 0;
    case DType::Float16: return widen<Float16>(bits);
    case DType::BFloat16: return widen<BFloat16>(bits);
    case DType::Float32: return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case DType::Float64: return std::bit_cast<double>(bits);
    default: break;
  }
  if (is_unsigned(dtype)) return bits & all_bits(dtype);
  return static_cast<std::int64_t>(bits << unused) >> unused;
}

bool Scalar::fits(DType dtype) const {
  if (!is_integer(held_as_) || !is_integer(dtype)) return true;
  const Scalar converted = from_bits(bits_, dtype);
  return converted.bits_ == bits_ && converted.held_as_ == held_as_;
}

double Scalar::to_double() const {
  if (is_float(held_as_)) return std::bit_cast<double>(bits_);
  return is_signed(held_as_) ? static_cast<double>(static_cast<std::int64_t>(bits_))
                             : static_cast<double>(bits_);
}

std::uint64_t Scalar::bits_as(DType dtype) const {
  if (dtype == DType::Bool) return to_double() != 0 ? 1 : 0;
  if (dtype == DType::Float64) return std::bit_cast<std::uint64_t>(to_double());
  if (is_integer(dtype)) return is_float(held_as_) ? saturate(to_double(), dtype) : bits_ & all_bits(dtype);

  // An integer goes straight to float: by way of double it would round twice.
  const float single = is_float(held_as_)    ? static_cast<float>(to_double())
                       : is_signed(held_as_) ? static_cast<float>(static_cast<std::int64_t>(bits_))
                                             : static_cast<float>(bits_);
  if (dtype == DType::Float32) return std::bit_cast<std::uint32_t>(single);
  return dtype == DType::Float16 ? Float16(single).bits : BFloat16(single).bits;
}

}  // namespace tarry
