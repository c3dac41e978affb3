#pragma once

#include "kernels/cpu/jit/ir.h"

// The hot float32 functions, spelled out in place. Each is within 2 ULP, and gives the same bits on every
// instruction set.

namespace tarry::cpu {

Reg inline_exp(const Reg& x);
Reg inline_exp2(const Reg& x);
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
