#pragma once

#include <array>

#include "kernels/cpu/jit/ir.h"

// What loops and math functions need from an instruction set. Results have the same bits on every one.

namespace tarry::cpu {

/// A float32 that is a whole number of eighths.
struct Eighths {
  Reg value;
  /// An int32 whose low 3 bits are those of `8 * value`.
  Reg count;
};

/// `x * factor`, to the nearest eighth.
Eighths nearest_eighths(const Reg& x, float factor);

/// `x * 2^floor(n)` in float32, rounded once, as `ldexp` gives it. `x` is between 1/2 and 2, or NaN, and `n`
/// is within 180 of zero.
Reg scale_by_power_of_two(const Reg& x, const Eighths& n);

/// `table[index & 7]` in each lane of an int32 `index`. In a vector that is one permutation of lanes.
Reg look_up(const std::array<float, 8>& table, const Reg& index);

/// The size in bytes of the narrowest element that a masked load or store handles well. For a narrower one
/// LLVM may emit a branch for each lane.
int narrowest_masked_element(const InstructionSet& set);

/// Whether one instruction converts a vector of int64 to float64, or back.
bool converts_int64_vectors(const InstructionSet& set);

}  // namespace tarry::cpu
