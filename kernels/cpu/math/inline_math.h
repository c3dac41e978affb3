#pragma once

#include "kernels/cpu/jit/ir.h"

// The common float32 functions, emitted inline: a range reduction, a polynomial from coefficients.h, and a
// reconstruction. For example, exp(x) is 2^n * p(r), where n is x / log(2) to the nearest eighth, and
// r = x - n * log(2).
// Each is within 2 ULP, and gives the same bits on every instruction set.

namespace tarry::cpu {

Reg inline_exp(const Reg& x);
Reg inline_exp2(const Reg& x);
Reg inline_expm1(const Reg& x);
Reg inline_log1p(const Reg& x);
Reg inline_log(const Reg& x);
Reg inline_log2(const Reg& x);
Reg inline_log10(const Reg& x);
Reg inline_cbrt(const Reg& x);
Reg inline_atan(const Reg& x);
Reg inline_tanh(const Reg& x);
Reg inline_erf(const Reg& x);
Reg inline_sin(const Reg& x);
Reg inline_cos(const Reg& x);

}  // namespace tarry::cpu
