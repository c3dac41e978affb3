#pragma once

#include <string>
#include <vector>

#include "graph/stage.h"
#include "kernels/cpu/jit/instruction_set.h"

// The functions that find the keys which a mask hides, however it is spelt. No sum of the first GEMM is
// larger than some bound. `scan` runs the epilogue on that interval instead of on the sums, and a key is
// hidden if even its highest score is very low.
//
//     where(j <= i, gemm * 0.125, -inf)      [-4096, 4096]  ->  [-512, 512] or [-inf, -inf]
//     gemm * 0.125 + mask[j]                 [-4096, 4096]  ->  [-10512, -9488] where the mask is -10000
//
// `largest_query`, `largest_key` and `largest_value` store an operand's largest magnitude at `Words::tile`.

namespace tarry::cpu {

/// A module of LLVM IR.
std::string mask_source(const std::vector<Stage>& stages, const InstructionSet& set);

}  // namespace tarry::cpu
