#pragma once

#include "graph/scalar_op.h"
#include "kernels/cpu/jit/ir.h"

namespace tarry::cpu {

/// One op of graph/scalar_op.h, on scalars or vectors. It never traps, whatever is in masked lanes.
Reg apply(ScalarOp op, DType dtype, const std::vector<Reg>& operands);

/// A horizontal reduction: combines a vector's two halves by `op`, until `lanes` are left.
Reg reduce_lanes(ScalarOp op, Reg x, int lanes);

}  // namespace tarry::cpu
