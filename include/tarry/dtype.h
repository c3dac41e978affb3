#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "tarry/export.h"

namespace tarry {

enum class DType : std::uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};
inline constexpr int kDTypeCount = 13;

[[noreturn, gnu::cold]] TARRY_API void throw_unknown(DType dtype);
/// A dtype's place in a table. Throws for a number that names none, such as `DType(77)`.
constexpr int table_index(DType dtype) {
  if (static_cast<int>(dtype) >= kDTypeCount) throw_unknown(dtype);
  return static_cast<int>(dtype);
}

constexpr bool is_signed(DType dtype) { return dtype >= DType::Int8 && dtype <= DType::Int64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::UInt8 && dtype <= DType::UInt64; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }
constexpr bool is_float(DType dtype) { return dtype >= DType::Float16; }

/// Bytes per element.
constexpr int size_of(DType dtype) {
  constexpr int kBytes[kDTypeCount] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return kBytes[table_index(dtype)];
}

/// The array API's name, such as "float32".
TARRY_API std::string_view to_string(DType dtype);

/// The dtype that a binary op computes in: the array API's promotion, and PyTorch's across kinds.
/// Throws for uint64 with a signed integer, which no dtype holds.
TARRY_API DType result_type(DType a, DType b);

/// Host storage for the 16-bit floats. Conversions round once, to nearest with ties to even.
struct TARRY_API Float16 {
  std::uint16_t bits = 0;
  Float16() = default;
  explicit Float16(double value);
  explicit operator float() const;
};
struct TARRY_API BFloat16 {
  std::uint16_t bits = 0;
  BFloat16() = default;
  explicit BFloat16(double value);
  explicit operator float() const;
};

/// A C++ type that tensors can hold.
template <class T>
concept Element = std::integral<T> || std::same_as<T, float> || std::same_as<T, double> ||
                  std::same_as<T, Float16> || std::same_as<T, BFloat16>;

template <Element T>
inline constexpr DType dtype_of = [] {
  if (std::same_as<T, bool>) return DType::Bool;
  if (std::same_as<T, Float16>) return DType::Float16;
  if (std::same_as<T, BFloat16>) return DType::BFloat16;
  if (std::floating_point<T>) return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  const DType narrowest = std::is_signed_v<T> ? DType::Int8 : DType::UInt8;
  return static_cast<DType>(static_cast<int>(narrowest) + __builtin_ctz(sizeof(T)));
}();

}  // namespace tarry
