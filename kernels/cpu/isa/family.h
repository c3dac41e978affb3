#pragma once

#include "kernels/cpu/jit/instruction_set.h"

// isa/ is the only part of the CPU back end that knows one instruction set from another. The rest emits
// target-independent LLVM IR, and calls the functions here, which are named for what they do. Each of those
// has a portable form beside its intrinsics, so a new architecture works as `Portable` from the start. To
// make it fast, add a family here, a row in host.cpp, and a case wherever it has a better instruction.

namespace tarry::cpu {

/// Which intrinsics an instruction set has. Only files in isa/ include this.
enum class Family : std::uint8_t { Avx512, Avx2, Portable };

}  // namespace tarry::cpu
