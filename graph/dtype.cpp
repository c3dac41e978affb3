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

Family family_of(DType dtype) {
  switch (traits_of(dtype).kind) {
    case DTypeKind::Bool: return Family::Bool;
    case DTypeKind::Signed:
    case DTypeKind::Unsigned: return Family::Integer;
    case DTypeKind::Float: return Family::Float;
  }
  throw_unknown(dtype);
}

}  // namespace

void throw_unknown(DType dtype) {
  throw Error(ErrorKind::Type, fmt::format("{} is no dtype", static_cast<int>(dtype)));
}

std::string_view to_string(DType dtype) { return traits_of(dtype).name; }

bool can_cast(DType from, DType to) {
  if (family_of(from) != family_of(to) || (is_signed(from) && is_unsigned(to))) return false;
  return traits_of(from).digits <= traits_of(to).digits &&
         traits_of(from).max_exponent <= traits_of(to).max_exponent;
}

DType result_type(DType a, DType b) {
  if (family_of(a) != family_of(b)) return family_of(a) > family_of(b) ? a : b;
  if (can_cast(b, a)) return a;
  if (can_cast(a, b)) return b;
  // The narrowest that holds both: int16 for int8 and uint8, float32 for float16 and bfloat16.
  std::optional<DType> narrowest;
  for (const DTypeTraits& row : kDTypeTable) {
    const bool is_narrower = !narrowest || row.bytes < size_of(*narrowest);
    if (is_narrower && can_cast(a, row.dtype) && can_cast(b, row.dtype)) narrowest = row.dtype;
  }
  if (narrowest) return *narrowest;
  throw Error(ErrorKind::Type, fmt::format("no dtype holds both {} and {}", std::min(a, b), std::max(a, b)));
}

Float16::Float16(double value) : bits(Scalar(value).bits_as(DType::Float16)) {}

Float16::operator float() const {
  return static_cast<float>(Scalar::from_bits(bits, DType::Float16).to_double());
}

BFloat16::BFloat16(double value) : bits(Scalar(value).bits_as(DType::BFloat16)) {}

BFloat16::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

}  // namespace tarry
