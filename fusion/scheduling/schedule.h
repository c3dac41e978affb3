#pragma once

#include "fusion/lowering/axis_merging.h"
#include "graph/plan.h"

// Gives a program its loops. It builds a nest for each promising loop order (loop_nest.h), vectorises each
// (vectorize.h), keeps the cheapest, and tiles it (loop_tiling.h). A GEMM gets three nests: one to pack each
// operand, and the epilogue.
//
//   before   axis i < n0 (parallel)              after   for i < n0 (parallel):
//            axis j < n1                                   for j < n1 (vectorised):
//            s = reduce add(x[n1*i + j] for j)               s += x[n1*i + j]
//            y[n1*i + j] = x[n1*i + j] / s                 for j < n1 (vectorised):
//                                                            y[n1*i + j] = x[n1*i + j] / s

namespace tarry::fusion {

void schedule(Step& step, const MergedAxes& axes, const Target& target);

}  // namespace tarry::fusion
