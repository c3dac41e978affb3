#pragma once

// The PTX conversions of the 16-bit floats. They round to nearest, ties to even, and give one NaN for all.

extern "C" {
unsigned short ptx_cvt_rn_f16_f32(float x);
unsigned short ptx_cvt_rn_bf16_f32(float x);
float ptx_cvt_f32_f16(unsigned short bits);
}
