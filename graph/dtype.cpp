#include "tarry/dtype.h"

#include <algorithm>
#include <bit>

#include "graph/fail.h"
#include "tarry/dtype_info.h"
#include "tarry/scalar.h"

namespace tarry {
namespace {

constexpr bool is_in_place(const DTypeTraits& row) { return &traits_of(row.dtype) == &row; }
static_assert(std::ranges::all_of(kDTypeTable, is_in_place), "a dtype's number is the index of its row");

/// Across families, promotion takes the dtype of the later family as it is: int64 with float16 gives float16.
enum class Family : std::uint8_t { Bool, Integer, Float };

constexpr Family family_of(DType dtype) {
  switch (traits_of(dtype).kind) {
    case DTypeKind::Bool: return Family::Bool;
    case DTypeKind::Signed:
    case DTypeKind::Unsigned: return Family::Integer;
    case DTypeKind::Float: return Family::Float;
  }
  throw_unknown(dtype);
}

/// Whether `wide` is of the family of `narrow`, and has all its values.
constexpr bool holds(DType wide, DType narrow) {
  if (is_storage_only(wide) || is_storage_only(narrow)) return wide == narrow;
  if (family_of(wide) != family_of(narrow) || (is_unsigned(wide) && is_signed(narrow))) return false;
  return traits_of(wide).digits >= traits_of(narrow).digits &&
         traits_of(wide).max_exponent >= traits_of(narrow).max_exponent;
}

/// Within a family, the narrowest dtype that holds both: int16 for int8 and uint8, and float32 for float16
/// and bfloat16.
constexpr std::optional<DType> promotion_of(DType a, DType b) {
  if (a != b && (is_storage_only(a) || is_storage_only(b))) return std::nullopt;
  if (family_of(a) != family_of(b)) return family_of(a) > family_of(b) ? a : b;
  std::optional<DType> narrowest;
  for (const DTypeTraits& row : kDTypeTable) {
    const bool is_narrower = !narrowest || row.bytes < size_of(*narrowest);
    if (is_narrower && holds(row.dtype, a) && holds(row.dtype, b)) narrowest = row.dtype;
  }
  return narrowest;
}

constexpr auto kPromotions = [] {
  std::array<std::array<std::optional<DType>, kDTypeCount>, kDTypeCount> table{};
  for (int a = 0; a < kDTypeCount; ++a) {
    for (int b = 0; b < kDTypeCount; ++b)
      table[a][b] = promotion_of(kDTypeTable[a].dtype, kDTypeTable[b].dtype);
  }
  return table;
}();

}  // namespace

void throw_unknown(DType dtype) {
  throw Error(ErrorKind::Type, fmt::format("{} is no dtype", static_cast<int>(dtype)));
}

std::string_view to_string(DType dtype) { return traits_of(dtype).name; }

bool can_cast(DType from, DType to) { return holds(to, from); }

DType result_type(DType a, DType b) {
  if (const auto promoted = kPromotions[table_index(a)][table_index(b)]) return *promoted;
  if (is_storage_only(a) || is_storage_only(b))
    throw Error(ErrorKind::Type, fmt::format("{} and {} do not promote; convert one with astype", a, b));
  throw Error(ErrorKind::Type, fmt::format("no dtype holds both {} and {}", std::min(a, b), std::max(a, b)));
}

Float16::Float16(double value) : bits(Scalar(value).bits_as(DType::Float16)) {}

Float16::operator float() const {
  return static_cast<float>(Scalar::from_bits(bits, DType::Float16).to_double());
}

BFloat16::BFloat16(double value) : bits(Scalar(value).bits_as(DType::BFloat16)) {}

BFloat16::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

}  // namespace tarry
