#pragma once

#include "kernels/cpu/jit/entry.h"
#include "kernels/cpu/jit/instruction_set.h"

// A bitonic sorting network (Batcher, 1968) in vector registers. It has no branch on the keys, but takes
// n log^2 n steps, and so is for short rows only.

namespace tarry::cpu {

/// The arguments of a sort of unsigned keys into ascending order.
struct NetworkWords {
  void* keys;  ///< Padded with the largest key, up to a multiple of `kNetworkPadding`.
  std::int64_t count;
};
inline constexpr std::int64_t kNetworkPadding = 32;

Entry* sorting_network(int key_bytes, const InstructionSet& set);

}  // namespace tarry::cpu
