#pragma once

#include <string_view>
#include <vector>

#include "kernels/cpu/jit/instruction_set.h"

// The processor that this process runs on.

namespace tarry::cpu {

/// All that this processor offers, the best first. They are never destroyed.
const std::vector<InstructionSet>& instruction_sets();

/// The best, or the lesser one that `TARRY_CPU` names.
const InstructionSet& instruction_set();

/// Chooses "native", "avx2" or "sse4" for the plans that are built from now on.
void set_instruction_set(std::string_view name);

/// Orders this thread's non-temporal stores before its later ones. A thread calls it before it reports that
/// a task is done, since a release store alone does not order them on x86.
inline void fence_non_temporal() {
#ifdef __x86_64__
  __builtin_ia32_sfence();
#endif
}

}  // namespace tarry::cpu
