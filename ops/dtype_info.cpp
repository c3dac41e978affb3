#include "tarry/dtype_info.h"

#include "graph/dtype_traits.h"
#include "ops/call.h"

namespace tarry {

bool can_cast(DType from, DType to) {
  const bool grows = size_of(from) < size_of(to);
  if (is_float(from) != is_float(to) || is_integer(from) != is_integer(to)) return false;
  return from == to || (grows && !(is_signed(from) && is_unsigned(to)));
}

FloatInfo finfo(DType dtype, CallSite site) {
  const Call call(site, "finfo");
  require_float(dtype);
  const auto value = [&](std::uint64_t bits) { return Scalar::from_bits(bits, dtype).to_double(); };
  const std::uint64_t infinity = highest(dtype).bits_as(dtype);
  const std::uint64_t lowest_exponent_bit = infinity & -infinity;
  const double max = value(infinity - 1);
  return {bit_width(dtype),
          value(Scalar(1).bits_as(dtype) + 1) - 1,
          max,
          -max,
          value(lowest_exponent_bit),
          dtype};
}

IntegerInfo iinfo(DType dtype, CallSite site) {
  const Call call(site, "iinfo");
  if (!is_integer(dtype)) reject(ErrorKind::Type, "needs an integer dtype, not {}", dtype);
  return {bit_width(dtype), highest(dtype).bits_as(DType::UInt64), lowest(dtype).to_int64(), dtype};
}

}  // namespace tarry
