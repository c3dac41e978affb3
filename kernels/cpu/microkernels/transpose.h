#pragma once

#include "kernels/cpu/jit/entry.h"
#include "kernels/cpu/jit/ir.h"

// Transposes a tile, one square of vector registers at a time. It serves GEMM packing and transposed loads.

namespace tarry::cpu {

/// Transposes n vectors as a square. Longer vectors hold several squares side by side.
std::vector<Reg> transposed(std::vector<Reg> rows);

/// The arguments of a transpose: `to[row][column] = from[column][row]`. Pitches count elements.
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
