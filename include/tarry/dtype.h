#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "tarry/export.h"

namespace tarry {

/// The C interface uses these numbers, so a new dtype goes last.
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

enum class DTypeKind : std::uint8_t { Bool, Signed, Unsigned, Float };

/// What a dtype is. The predicates, promotion, `finfo`, `iinfo` and the host's conversions follow from it.
struct DTypeTraits {
  DType dtype;
  std::string_view name;  ///< The array API's.
  DTypeKind kind;
  int bytes;
  int digits;        ///< Binary digits of precision, without the sign, as in `std::numeric_limits`.
  int max_exponent;  ///< Every finite value is less than 2 to this power.
};

// clang-format off
inline constexpr auto kDTypeTable = std::to_array<DTypeTraits>({
    // dtype          name        kind                bytes  digits  max_exponent
    {DType::Bool,     "bool",     DTypeKind::Bool,      1,    1,        1},
    {DType::Int8,     "int8",     DTypeKind::Signed,    1,    7,        7},
    {DType::Int16,    "int16",    DTypeKind::Signed,    2,   15,       15},
    {DType::Int32,    "int32",    DTypeKind::Signed,    4,   31,       31},
    {DType::Int64,    "int64",    DTypeKind::Signed,    8,   63,       63},
    {DType::UInt8,    "uint8",    DTypeKind::Unsigned,  1,    8,        8},
    {DType::UInt16,   "uint16",   DTypeKind::Unsigned,  2,   16,       16},
    {DType::UInt32,   "uint32",   DTypeKind::Unsigned,  4,   32,       32},
    {DType::UInt64,   "uint64",   DTypeKind::Unsigned,  8,   64,       64},
    {DType::Float16,  "float16",  DTypeKind::Float,     2,   11,       16},
    {DType::BFloat16, "bfloat16", DTypeKind::Float,     2,    8,      128},
    {DType::Float32,  "float32",  DTypeKind::Float,     4,   24,      128},
    {DType::Float64,  "float64",  DTypeKind::Float,     8,   53,     1024},
});
// clang-format on
inline constexpr int kDTypeCount = kDTypeTable.size();

[[noreturn, gnu::cold]] TARRY_API void throw_unknown(DType dtype);
/// A dtype's place in a table. Throws for a number that names none, such as `DType(77)`.
constexpr int table_index(DType dtype) {
  if (static_cast<int>(dtype) >= kDTypeCount) throw_unknown(dtype);
  return static_cast<int>(dtype);
}
constexpr const DTypeTraits& traits_of(DType dtype) { return kDTypeTable[table_index(dtype)]; }

/// The first dtype for which `matches(dtype)` is true.
constexpr std::optional<DType> find_dtype(const auto& matches) {
  for (const DTypeTraits& row : kDTypeTable) {
    if (matches(row.dtype)) return row.dtype;
  }
  return std::nullopt;
}

/// The first dtype of a kind and a width, which must exist.
constexpr DType dtype_with(DTypeKind kind, int bytes) {
  return find_dtype(
             [&](DType dtype) { return traits_of(dtype).kind == kind && traits_of(dtype).bytes == bytes; })
      .value();
}

/// Every call asks this several times, so the table's column is folded into a mask at compile time.
template <DTypeKind... kKinds>
constexpr bool has_kind(DType dtype) {
  constexpr std::uint64_t kMask = [] {
    std::uint64_t mask = 0;
    for (const DTypeTraits& row : kDTypeTable) {
      if (((row.kind == kKinds) || ...)) mask |= std::uint64_t{1} << table_index(row.dtype);
    }
    return mask;
  }();
  return (kMask >> (static_cast<unsigned>(dtype) % 64) & 1) != 0;
}

constexpr bool is_signed(DType dtype) { return has_kind<DTypeKind::Signed>(dtype); }
constexpr bool is_unsigned(DType dtype) { return has_kind<DTypeKind::Unsigned>(dtype); }
constexpr bool is_integer(DType dtype) { return has_kind<DTypeKind::Signed, DTypeKind::Unsigned>(dtype); }
constexpr bool is_float(DType dtype) { return has_kind<DTypeKind::Float>(dtype); }

/// Bytes per element.
constexpr int size_of(DType dtype) { return traits_of(dtype).bytes; }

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
  if (std::floating_point<T>) return dtype_with(DTypeKind::Float, sizeof(T));
  return dtype_with(std::is_signed_v<T> ? DTypeKind::Signed : DTypeKind::Unsigned, sizeof(T));
}();

}  // namespace tarry
