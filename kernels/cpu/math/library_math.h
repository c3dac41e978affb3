#pragma once

#include "graph/scalar_op.h"
#include "kernels/cpu/jit/ir.h"

namespace tarry::cpu {

/// A float64 function from SLEEF, within 1 ULP. It is always called on whole registers, so that an element
/// gets the same bits in any kernel.
Reg library_function(ScalarOp op, const std::vector<Reg>& operands);

/// `result`, but with libm's answer in the lanes where `|x|` is beyond `limit`.
Reg from_libm_beyond(double limit, ScalarOp op, const Reg& x, const Reg& result);

}  // namespace tarry::cpu
