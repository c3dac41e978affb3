#pragma once

#include "graph/plan.h"

// Gives each axis of a GEMM its part. Rows are the parallel axes that only the left operand varies along,
// columns those of the right operand alone, and the rest are the batch.
//
//     y[b, i, j] = sum over p of u[b, i, p] * v[b, p, j]   ->   batch (b), rows (i), columns (j), k (p)

namespace tarry::fusion {

/// Swaps the operands if need be. A microkernel's vectors run along the columns, so those should include the
/// axis along which the result is stored. The exception is a convolution, whose windows are read in place
/// only as the left operand.
void choose_right_operand(Step& step, SizeTable& sizes, const Target& target);

/// Fills in `batch`, `rows`, `columns` and `k`, with the axes that are contiguous in memory last.
void sort_gemm_axes(Program& program);

}  // namespace tarry::fusion
