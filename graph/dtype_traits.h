#pragma once

#include <cstdint>

#include "tarry/dtype.h"
#include "tarry/scalar.h"

namespace tarry {

constexpr int bit_width(DType dtype) { return 8 * size_of(dtype); }
constexpr std::uint64_t all_bits(DType dtype) { return ~std::uint64_t{0} >> (64 - bit_width(dtype)); }
constexpr bool is_16_bit_float(DType dtype) { return is_float(dtype) && size_of(dtype) == 2; }

/// The unsigned integer dtype of the same width.
constexpr DType bits_dtype(DType dtype) { return dtype_with(DTypeKind::Unsigned, size_of(dtype)); }

/// The extremes of a dtype. For floats they are the infinities, even if it has none.
constexpr Scalar highest(DType dtype) {
  if (dtype == DType::Bool) return true;
  if (is_float(dtype)) return __builtin_inf();
  return ~std::uint64_t{0} >> (64 - traits_of(dtype).digits);
}
constexpr Scalar lowest(DType dtype) {
  if (is_float(dtype)) return -__builtin_inf();
  return is_signed(dtype) ? std::int64_t{-1} << traits_of(dtype).digits : 0;
}

}  // namespace tarry
