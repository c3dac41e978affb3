#pragma once

#include "kernels/cpu/jit/entry.h"
#include "kernels/cpu/jit/instruction_set.h"

namespace tarry::cpu {

/// The words of a sort of unsigned keys into ascending order. It is bitonic, and so for short rows only.
struct NetworkWords {
  void* keys;  ///< With the largest key after them, up to a multiple of `kNetworkPadding`.
  std::int64_t count;
};
inline constexpr std::int64_t kNetworkPadding = 32;

Entry* sorting_network(int key_bytes, const InstructionSet& set);

}  // namespace tarry::cpu
