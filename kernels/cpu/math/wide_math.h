#pragma once

#include "graph/scalar_op.h"
#include "kernels/cpu/jit/ir.h"

namespace tarry::cpu {

/// The float32 functions that inline_math.h does not have, within 1 ULP. They are computed in float64, whose
/// spare bits let plain formulas and short Taylor series do.
Reg wide_function(ScalarOp op, const std::vector<Reg>& operands);

}  // namespace tarry::cpu
