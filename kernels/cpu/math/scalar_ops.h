#pragma once

#include "graph/scalar_op.h"
#include "kernels/cpu/jit/ir.h"

namespace tarry::cpu {

/// One op of the table, on scalars or in lanes. It never traps, whatever is in lanes that are masked off.
Reg apply(ScalarOp op, DType dtype, const std::vector<Reg>& operands);

/// Reductions a vector's halves into each other by `op` until `lanes` are left.
Reg reduce_lanes(ScalarOp op, Reg x, int lanes);

}  // namespace tarry::cpu
