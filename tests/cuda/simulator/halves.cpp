#include "tests/cuda/simulator/halves.h"

#include <bit>
#include <cmath>

#include "tarry/dtype.h"

constexpr unsigned short kNan = 0x7FFF;

unsigned short ptx_cvt_rn_f16_f32(float x) { return std::isnan(x) ? kNan : tarry::Float16(x).bits; }
unsigned short ptx_cvt_rn_bf16_f32(float x) { return std::isnan(x) ? kNan : tarry::BFloat16(x).bits; }
float ptx_cvt_f32_f16(unsigned short bits) { return static_cast<float>(std::bit_cast<tarry::Float16>(bits)); }
