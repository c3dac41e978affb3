#pragma once

#include <string>
#include <vector>

#include "graph/program.h"
#include "kernels/cpu/jit/instruction_set.h"
#include "kernels/cpu/loops/words.h"

// Turns a loop program into explicitly vectorised LLVM IR. The optimizer has chosen the loops, their order
// and which are vectorised. This gives each vector loop its width, and splits it into a bulk of several
// registers at a time and a masked tail. For `y = x + 1` in float32, on AVX-512:
//
//   before   for i0 < n0 (parallel, vectorised):
//              b1[i0] = b0[i0] + c0
//
//   after    for (i = from; i + 64 <= to; i += 64)   store(b1 + i, load <64 x float>(b0 + i) + splat(c0))
//            for (; i < to; i += 16)                 the same with <16 x float>, masked by `i + lane < to`
//
// `from` and `to` are arguments (words.h), so one kernel serves every size and every thread count.

namespace tarry::cpu {

struct Emitted {
  /// It defines `body`, and for a GEMM `left` and `right`, where its operands need them to be packed.
  std::string ir;
  /// The scratch that each thread must be given.
  std::vector<Area> areas;
};

Emitted emit(const Program& program, const InstructionSet& set);

}  // namespace tarry::cpu
