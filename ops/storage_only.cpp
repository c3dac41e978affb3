#include "ops/storage_only.h"

#include <cmath>
#include <limits>

#include "graph/float_format.h"
#include "ops/composing.h"

namespace tarry {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr FloatFormat kSingle(DType::Float32);
constexpr FloatFormat kDouble(DType::Float64);

int low_bits(DType dtype) { return (1 << traits_of(dtype).bits) - 1; }

/// As int8 or uint8.
Tensor decode_integers(const Tensor& x) {
  if (is_unsigned(x.dtype())) return bitcast(x, DType::UInt8) & low_bits(x.dtype());
  const int unused = 8 - traits_of(x.dtype()).bits;
  return bitcast(x, DType::Int8) << unused >> unused;
}

/// As for the wider integers, floats saturate and integers wrap.
Tensor encode_integers(const Tensor& x, DType dtype) {
  const Tensor bytes = primitive::cast(x, DType::Int8);
  return (is_float(x.dtype()) ? clip(bytes, lowest(dtype), highest(dtype)) : bytes) & low_bits(dtype);
}

/// As float32, which holds them all.
Tensor decode_floats(const Tensor& x) {
  const FloatFormat format(x.dtype());
  const Tensor bits = primitive::cast(bitcast(x, DType::UInt8), DType::Int32);
  const Tensor code = bits & format.mask;
  const Tensor rebiased = code + ((kSingle.bias - format.bias) << format.fraction);
  const Tensor normal = bitcast(rebiased << (kSingle.fraction - format.fraction), DType::Float32);
  const double least_normal = std::ldexp(1.0, format.min_exponent());
  // Its least value is a subnormal of float32.
  if (format.is_exponent_only()) return where(code == format.nan, kNaN, maximum(normal, least_normal));

  const Tensor subnormal = primitive::cast(code, DType::Float32) * std::ldexp(least_normal, -format.fraction);
  Tensor size = where(code < (1 << format.fraction), subnormal, normal);
  if (format.specials == FloatSpecials::NanIsMinusZero) size = where(bits == format.nan, kNaN, size);
  if (format.largest < format.mask) size = where(code > format.largest, kNaN, size);
  if (format.specials == FloatSpecials::Ieee) size = where(code == format.overflow, kInfinity, size);
  return where((bits & format.sign) != 0, -size, size);
}

/// The powers of two nearest to `x`. Ties go up.
Tensor encode_exponents(Tensor x, const FloatFormat& format) {
  if (is_integer(x.dtype()) && size_of(x.dtype()) == 8) {
    // Float64 could round a large integer up to a tie, so the bits that it may lack are cut off.
    constexpr int kDigits = kDouble.fraction + 1;
    x = where(x > std::int64_t{1} << kDigits, x >> (64 - kDigits) << (64 - kDigits), x);
  }
  const Tensor wide = primitive::cast(x, DType::Float64);
  const Tensor rounded = bitcast(wide, DType::Int64) + (std::int64_t{1} << (kDouble.fraction - 1));
  const Tensor code = (rounded >> kDouble.fraction) - (kDouble.bias - format.bias);
  return where(wide > 0, clip(code, 0, format.overflow), format.nan);
}

/// The floats nearest to `x`. Ties go to even.
Tensor encode_floats(const Tensor& x, const FloatFormat& format) {
  // An integer that float32 cannot hold is too large for the format, however it is rounded.
  const Tensor wide = widen(x);
  const FloatFormat source(wide.dtype());
  const DType word = dtype_with(DTypeKind::Signed, size_of(wide.dtype()));
  const Tensor size = abs(wide);

  // A carry out of the fraction goes into the exponent, where it belongs.
  const int dropped = source.fraction - format.fraction;
  const Tensor bits = bitcast(size, word) - (std::int64_t{source.bias - format.bias} << source.fraction);
  const Tensor normal =
      (bits + ((bits >> dropped) & 1) + ((std::int64_t{1} << (dropped - 1)) - 1)) >> dropped;
  // The sum's last place is the format's least subnormal, so the addition rounds to a multiple of that.
  const double rounder = std::ldexp(1.0, format.min_exponent() + dropped);
  const Tensor subnormal = bitcast(size + rounder, word) - Scalar(rounder).bits_as(wide.dtype());

  Tensor code =
      where(size < std::ldexp(1.0, format.min_exponent()), subnormal, minimum(normal, format.overflow));
  if (format.nan != format.overflow) code = where(isnan(wide), format.nan, code);
  Tensor is_negative = bitcast(wide, word) < 0;
  if (format.specials == FloatSpecials::NanIsMinusZero) is_negative = is_negative & (code != 0);
  return where(is_negative, code | format.sign, code);
}

/// The same values, in a dtype that has arithmetic.
Tensor decode(const Tensor& x) {
  if (!is_storage_only(x.dtype())) return x;
  return is_float(x.dtype()) ? decode_floats(x) : decode_integers(x);
}

/// The bits of each element of the result, in an integer dtype.
Tensor encode(const Tensor& x, DType dtype) {
  if (is_integer(dtype)) return encode_integers(x, dtype);
  const FloatFormat format(dtype);
  return format.is_exponent_only() ? encode_exponents(x, format) : encode_floats(x, format);
}

}  // namespace

Tensor convert_storage_only(const Tensor& x, DType dtype) {
  const Tensor values = decode(detach(x));
  const Tensor result = is_storage_only(dtype)
                            ? bitcast(primitive::cast(encode(values, dtype), DType::UInt8), dtype)
                            : primitive::cast(values, dtype);
  return with_gradient(result, {&x}, pass_gradient);
}

}  // namespace tarry
