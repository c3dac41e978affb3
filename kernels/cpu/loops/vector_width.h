#pragma once

#include "graph/program.h"
#include "kernels/cpu/jit/instruction_set.h"

namespace tarry::cpu {

struct VectorWidth {
  int wide;    ///< For the bulk of a loop: several registers, whose work overlaps.
  int narrow;  ///< For its ends.
};

VectorWidth vector_width(const Program& program, const Loop& loop, const InstructionSet& set);

}  // namespace tarry::cpu
