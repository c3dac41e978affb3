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
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Float8E8M0FNU,
  Float6E2M3FN,
  Float6E3M2FN,
  Float4E2M1FN,
  Int4,
  UInt4,
  Int2,
  UInt2,
};

enum class DTypeKind : std::uint8_t { Bool, Signed, Unsigned, Float };

/// What a dtype has besides finite numbers, and where.
enum class FloatSpecials : std::uint8_t {
  None,
  Ieee,            ///< The largest exponent is for the infinities and NaN.
  NanIsAllOnes,    ///< No infinities. NaN has all the bits of the exponent and the fraction set.
  NanIsMinusZero,  ///< No infinities. NaN takes the place of -0.
  ExponentOnly,    ///< Powers of two, with no sign, zero or infinity. NaN has all bits set.
};

/// What a dtype is. The predicates, promotion, `finfo`, `iinfo` and the host's conversions follow from it.
struct DTypeTraits {
  DType dtype;
  std::string_view name;  ///< The array API's.
  DTypeKind kind;
  int bytes;
  int digits;        ///< Binary digits of precision, without the sign, as in `std::numeric_limits`.
  int max_exponent;  ///< Every finite value is less than 2 to this power.
  int bits;  ///< The low bits of an element, which hold its value. The others are written as 0, and ignored.
  FloatSpecials specials = FloatSpecials::None;
};

// clang-format off
inline constexpr auto kDTypeTable = std::to_array<DTypeTraits>({
    // dtype, name, kind, bytes, digits, max_exponent, bits, specials
    {DType::Bool,           "bool",            DTypeKind::Bool,     1,  1,    1,  8},
    {DType::Int8,           "int8",            DTypeKind::Signed,   1,  7,    7,  8},
    {DType::Int16,          "int16",           DTypeKind::Signed,   2, 15,   15, 16},
    {DType::Int32,          "int32",           DTypeKind::Signed,   4, 31,   31, 32},
    {DType::Int64,          "int64",           DTypeKind::Signed,   8, 63,   63, 64},
    {DType::UInt8,          "uint8",           DTypeKind::Unsigned, 1,  8,    8,  8},
    {DType::UInt16,         "uint16",          DTypeKind::Unsigned, 2, 16,   16, 16},
    {DType::UInt32,         "uint32",          DTypeKind::Unsigned, 4, 32,   32, 32},
    {DType::UInt64,         "uint64",          DTypeKind::Unsigned, 8, 64,   64, 64},
    {DType::Float16,        "float16",         DTypeKind::Float,    2, 11,   16, 16, FloatSpecials::Ieee},
    {DType::BFloat16,       "bfloat16",        DTypeKind::Float,    2,  8,  128, 16, FloatSpecials::Ieee},
    {DType::Float32,        "float32",         DTypeKind::Float,    4, 24,  128, 32, FloatSpecials::Ieee},
    {DType::Float64,        "float64",         DTypeKind::Float,    8, 53, 1024, 64, FloatSpecials::Ieee},
    {DType::Float8E4M3FN,   "float8_e4m3fn",   DTypeKind::Float,    1,  4,    9,  8, FloatSpecials::NanIsAllOnes},
    {DType::Float8E4M3FNUZ, "float8_e4m3fnuz", DTypeKind::Float,    1,  4,    8,  8, FloatSpecials::NanIsMinusZero},
    {DType::Float8E5M2,     "float8_e5m2",     DTypeKind::Float,    1,  3,   16,  8, FloatSpecials::Ieee},
    {DType::Float8E5M2FNUZ, "float8_e5m2fnuz", DTypeKind::Float,    1,  3,   16,  8, FloatSpecials::NanIsMinusZero},
    {DType::Float8E8M0FNU,  "float8_e8m0fnu",  DTypeKind::Float,    1,  1,  128,  8, FloatSpecials::ExponentOnly},
    {DType::Float6E2M3FN,   "float6_e2m3fn",   DTypeKind::Float,    1,  4,    3,  6, FloatSpecials::None},
    {DType::Float6E3M2FN,   "float6_e3m2fn",   DTypeKind::Float,    1,  3,    5,  6, FloatSpecials::None},
    {DType::Float4E2M1FN,   "float4_e2m1fn",   DTypeKind::Float,    1,  2,    3,  4, FloatSpecials::None},
    {DType::Int4,           "int4",            DTypeKind::Signed,   1,  3,    3,  4},
    {DType::UInt4,          "uint4",           DTypeKind::Unsigned, 1,  4,    4,  4},
    {DType::Int2,           "int2",            DTypeKind::Signed,   1,  1,    1,  2},
    {DType::UInt2,          "uint2",           DTypeKind::Unsigned, 1,  2,    2,  2},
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

/// Float8 and narrower floats, and integers of fewer than 8 bits. They are stored, moved and converted, but
/// have no arithmetic, and promote with no other dtype.
constexpr bool is_storage_only(DType dtype) { return dtype >= DType::Float8E4M3FN && dtype <= DType::UInt2; }

/// Bytes per element.
constexpr int size_of(DType dtype) { return traits_of(dtype).bytes; }

/// The array API's name, such as "float32".
TARRY_API std::string_view to_string(DType dtype);

/// The dtype that a binary op computes in: the array API's promotion, and PyTorch's across kinds.
/// Throws for uint64 with a signed integer, which no dtype holds, and for a storage-only dtype with another.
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
