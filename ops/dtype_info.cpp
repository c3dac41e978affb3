#include "tarry/dtype_info.h"

#include <cmath>

#include "graph/dtype_traits.h"
#include "graph/float_format.h"
#include "ops/call.h"

namespace tarry {

FloatInfo finfo(DType dtype, CallSite site) {
  const Call call(site, "finfo");
  require_float(dtype);
  const FloatFormat format(dtype);
  const double max = Scalar::from_bits(format.largest, dtype).to_double();
  const double least_normal = std::ldexp(1.0, format.min_exponent());
  return {.bits = traits_of(dtype).bits,
          .eps = std::ldexp(1.0, -format.fraction),
          .max = max,
          .min = format.is_exponent_only() ? least_normal : -max,
          .smallest_normal = least_normal,
          .dtype = dtype};
}

IntegerInfo iinfo(DType dtype, CallSite site) {
  const Call call(site, "iinfo");
  if (!is_integer(dtype)) reject(ErrorKind::Type, "needs an integer dtype, not {}", dtype);
  return {traits_of(dtype).bits, highest(dtype).bits_as(DType::UInt64), lowest(dtype).to_int64(), dtype};
}

}  // namespace tarry
