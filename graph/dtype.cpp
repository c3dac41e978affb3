#include "tarry/dtype.h"

#include <bit>
#include <cmath>

#include "graph/fail.h"

namespace tarry {

std::string_view to_string(DType dtype) {
  constexpr std::string_view kNames[kDTypeCount] = {"bool",     "int8",    "int16",  "int32",  "int64",
                                                    "uint8",    "uint16",  "uint32", "uint64", "float16",
                                                    "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(dtype)];
}

DType result_type(DType a, DType b) {
  if (a > b) std::swap(a, b);
  if (a == DType::Float16 && b == DType::BFloat16) return DType::Float32;
  if (!is_signed(a) || !is_unsigned(b)) return b;
  if (size_of(a) > size_of(b)) return a;
  if (b == DType::UInt64) throw Error(ErrorKind::Type, fmt::format("no dtype holds both {} and {}", a, b));
  return b == DType::UInt8 ? DType::Int16 : b == DType::UInt16 ? DType::Int32 : DType::Int64;
}

Float16::Float16(float value) : bits(std::bit_cast<std::uint16_t>(static_cast<_Float16>(value))) {}

Float16::operator float() const { return static_cast<float>(std::bit_cast<_Float16>(bits)); }

BFloat16::BFloat16(float value) {
  const auto wide = std::bit_cast<std::uint32_t>(value);
  bits = std::isnan(value) ? (wide >> 16) | 0x40 : (wide + 0x7fff + ((wide >> 16) & 1)) >> 16;
}

BFloat16::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

}  // namespace tarry
