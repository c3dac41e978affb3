#pragma once

#include "tarry/scalar.h"

namespace tarry {

/// Holds every int64 and uint64, and their differences.
__extension__ using Wide = __int128;

inline Wide to_wide(Scalar integer) {
  return is_unsigned(integer.dtype()) ? Wide{integer.bits_as(DType::UInt64)} : Wide{integer.to_int64()};
}

/// For one that int64 or uint64 holds.
inline Scalar from_wide(Wide integer) {
  return integer < 0 ? Scalar(static_cast<std::int64_t>(integer))
                     : Scalar(static_cast<std::uint64_t>(integer));
}

}  // namespace tarry
