#include "tarry/dtype_info.h"

#include <cmath>

#include "graph/dtype_traits.h"
#include "ops/call.h"

namespace tarry {

FloatInfo finfo(DType dtype, CallSite site) {
  const Call call(site, "finfo");
  require_float(dtype);
  const DTypeTraits& traits = traits_of(dtype);
  const double eps = std::ldexp(1.0, 1 - traits.digits);
  const double max = std::ldexp(2 - eps, traits.max_exponent - 1);
  return {bit_width(dtype), eps, max, -max, std::ldexp(1.0, 2 - traits.max_exponent), dtype};
}

IntegerInfo iinfo(DType dtype, CallSite site) {
  const Call call(site, "iinfo");
  if (!is_integer(dtype)) reject(ErrorKind::Type, "needs an integer dtype, not {}", dtype);
  return {bit_width(dtype), highest(dtype).bits_as(DType::UInt64), lowest(dtype).to_int64(), dtype};
}

}  // namespace tarry
