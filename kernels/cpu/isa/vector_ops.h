#pragma once

#include <array>

#include "kernels/cpu/jit/ir.h"

// What loops and math functions need from an instruction set. Results have the same bits on every one.

namespace tarry::cpu {

/// `x * 2^n` in float32, rounded once, as `ldexp` gives it. `n` is a float that holds an integer from -250 to
/// 250.
Reg scale_by_power_of_two(const Reg& x, const Reg& n);

/// Small enough to stay in registers, where a look-up is a permutation of lanes.
using LookupTable = std::array<float, 16>;

/// `table[index & 15]` in each lane of an int32 `index`.
Reg look_up(const LookupTable& table, const Reg& index);

/// The size in bytes of the narrowest element that a masked load or store handles well. For a narrower one
/// LLVM may emit a branch for each lane.
int narrowest_masked_element(const InstructionSet& set);

/// Whether one instruction converts a vector of int64 to float64, or back.
bool converts_int64_vectors(const InstructionSet& set);

}  // namespace tarry::cpu
