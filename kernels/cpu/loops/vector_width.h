#pragma once

#include "graph/program.h"
#include "kernels/cpu/jit/instruction_set.h"

namespace tarry::cpu {

/// How many steps of a vector loop are taken at once. For float32 on AVX-512, up to 64 and 16.
struct VectorWidth {
  int wide;    ///< For the bulk of the loop: several registers, interleaved to hide latency.
  int narrow;  ///< For its masked tail: one register.
};

VectorWidth vector_width(const Program& program, const Loop& loop, const InstructionSet& set);

}  // namespace tarry::cpu
