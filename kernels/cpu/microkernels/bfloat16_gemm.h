#pragma once

#include "graph/gemm.h"
#include "kernels/cpu/microkernels/float_gemm.h"

// Products of bfloat16, where the processor has an instruction for them. Each 32-bit element of a tile is
// then two steps of the depth. The instruction flushes subnormal numbers, so it gets only tiles that can make
// none.

namespace tarry::cpu {

bool multiplies_pairs(const Gemm& gemm, const InstructionSet& set);

/// Some lines of pairs.
struct PairLines {
  const void* data;
  std::int64_t lines;
  std::int64_t length;
  std::int64_t pitch;
};

struct QuickPairTiles {
  /// Whether a number is so near 0 that a sum of products with it may be subnormal.
  bool has_tiny(const PairLines& pairs) const;

  Entry* find_least;
  Microkernels microkernels;
};
const QuickPairTiles& quick_pair_tiles(const InstructionSet& set);

/// These take any numbers, at half the speed. They round as the quick ones do, and in the same order.
const Microkernels& exact_pair_tiles(const InstructionSet& set);

}  // namespace tarry::cpu
