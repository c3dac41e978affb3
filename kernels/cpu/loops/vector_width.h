#pragma once

#include "graph/program.h"
#include "kernels/cpu/jit/instruction_set.h"

namespace tarry::cpu {

struct VectorWidth {
  int wide;    ///< For the bulk of a loop: several registers, whose work overlaps.
  int narrow;  ///< For its ends.
};

VectorWidth vector_width(const Program& program, const Loop& loop, const InstructionSet& set);

/// Its own, but for a running sum of floats, which has no blocks and gets more bits instead.
DType dtype_in_registers(const Value& value);

}  // namespace tarry::cpu
