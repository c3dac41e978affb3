#pragma once

#include "kernels/cpu/jit/entry.h"
#include "kernels/cpu/jit/instruction_set.h"

namespace tarry::cpu {

/// The words of a transposition: `to[row][column] = from[column][row]`. Pitches count elements.
struct TransposeWords {
  void* to;
  std::int64_t to_pitch;
  const void* from;
  std::int64_t from_pitch;
  std::int64_t rows;
  std::int64_t columns;
};
Entry* transpose_function(int element_bytes, const InstructionSet& set);

}  // namespace tarry::cpu
