#pragma once

#include "kernels/cpu/microkernels/float_gemm.h"

// GEMM microkernels for two bfloat16 operands, where the processor has a dot instruction for them. Each
// 32-bit element of a tile then holds a pair: two steps of K. The instruction flushes subnormal numbers, so
// it gets only tiles that can make none, and the other tiles take two multiply-adds with the same rounding.
//
//     sum = fma(a[p], b[p], fma(a[p + 1], b[p + 1], sum))   ->   sum = dot(a[p : p + 2], b[p : p + 2], sum)

namespace tarry::cpu {

/// A tile of pairs. `length` and `pitch` count pairs.
struct PairLines {
  const void* data;
  std::int64_t lines;
  std::int64_t length;
  std::int64_t pitch;
};

/// The microkernels with the dot instruction.
struct PairDots {
  /// Whether a number is so near 0 that a sum of products with it may be subnormal.
  bool has_tiny(const PairLines& pairs) const;

  Entry* find_least;
  Microkernels microkernels;
};
const PairDots& pair_dots(const InstructionSet& set);

/// These take any numbers, at half the speed. They round as the dot instruction does, and in the same order.
const Microkernels& exact_pair_microkernels(const InstructionSet& set);

}  // namespace tarry::cpu
