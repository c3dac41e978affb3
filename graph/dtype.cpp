#include "tarry/dtype.h"

#include <bit>

#include "graph/fail.h"
#include "tarry/scalar.h"

namespace tarry {

void throw_unknown(DType dtype) {
  throw Error(ErrorKind::Type, fmt::format("{} is no dtype", static_cast<int>(dtype)));
}

std::string_view to_string(DType dtype) {
  constexpr std::string_view kNames[kDTypeCount] = {"bool",     "int8",    "int16",  "int32",  "int64",
                                                    "uint8",    "uint16",  "uint32", "uint64", "float16",
                                                    "bfloat16", "float32", "float64"};
  return kNames[table_index(dtype)];
}

DType result_type(DType a, DType b) {
  if (table_index(a) > table_index(b)) std::swap(a, b);
  if (a == DType::Float16 && b == DType::BFloat16) return DType::Float32;
  if (!is_signed(a) || !is_unsigned(b)) return b;
  if (size_of(a) > size_of(b)) return a;
  if (b == DType::UInt64) throw Error(ErrorKind::Type, fmt::format("no dtype holds both {} and {}", a, b));
  return b == DType::UInt8 ? DType::Int16 : b == DType::UInt16 ? DType::Int32 : DType::Int64;
}

Float16::Float16(double value) : bits(Scalar(value).bits_as(DType::Float16)) {}

Float16::operator float() const {
  return static_cast<float>(Scalar::from_bits(bits, DType::Float16).to_double());
}

BFloat16::BFloat16(double value) : bits(Scalar(value).bits_as(DType::BFloat16)) {}

BFloat16::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

}  // namespace tarry
