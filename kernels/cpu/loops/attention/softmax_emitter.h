#pragma once

#include <string>
#include <vector>

#include "graph/stage.h"
#include "kernels/cpu/jit/instruction_set.h"

// The functions that take attention from the first GEMM's sums to its result. All but the last work in place,
// on `ScoreRows`.
//
//     scores         s = epilogue(s);  max = max(s)
//     pass_nan_on    max = NaN if any s is                    only in the second try
//     exponentials   s = exp(s - shift(max));  sum = sum(s);  factor = weight(1, max, sum)
//     weights        s = weight(s, max, sum)                  only in the second try
//     rescale        y = y * factor                           after the second GEMM

namespace tarry::cpu {

/// A module of LLVM IR.
std::string softmax_source(const std::vector<Stage>& stages, const InstructionSet& set);

}  // namespace tarry::cpu
