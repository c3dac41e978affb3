#pragma once

// The PTX instructions that kernels use. Conversions round to nearest, ties to even. All give one NaN for
// any.

extern "C" {
unsigned short ptx_cvt_rn_f16_f32(float x);
unsigned short ptx_cvt_rn_bf16_f32(float x);
float ptx_cvt_f32_f16(unsigned short bits);
// NOLINTBEGIN(readability-identifier-naming): PTX has these capitals.
float ptx_max_NaN_f32(float a, float b);
float ptx_min_NaN_f32(float a, float b);
// NOLINTEND(readability-identifier-naming)
}
