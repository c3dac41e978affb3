#include "tests/cuda/simulator/ptx.h"

#include <bit>
#include <cmath>

#include "tarry/dtype.h"

constexpr unsigned short kNan = 0x7FFF;

unsigned short ptx_cvt_rn_f16_f32(float x) { return std::isnan(x) ? kNan : tarry::Float16(x).bits; }
unsigned short ptx_cvt_rn_bf16_f32(float x) { return std::isnan(x) ? kNan : tarry::BFloat16(x).bits; }
float ptx_cvt_f32_f16(unsigned short bits) { return static_cast<float>(std::bit_cast<tarry::Float16>(bits)); }

// Here +0 is the larger zero.
float ptx_max_NaN_f32(float a, float b) {
  if (std::isnan(a) || std::isnan(b)) return std::bit_cast<float>(0x7FFFFFFF);
  return a < b || (a == b && std::signbit(a)) ? b : a;
}
float ptx_min_NaN_f32(float a, float b) {
  const float larger = ptx_max_NaN_f32(-a, -b);
  return std::isnan(larger) ? larger : -larger;
}
