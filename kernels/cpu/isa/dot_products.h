#pragma once

#include "kernels/cpu/jit/ir.h"

// The dot-product instructions that GEMM microkernels use. Each lane of 32 bits holds several narrow numbers.

namespace tarry::cpu {

/// Whether `add_byte_dots` is one instruction.
bool has_byte_dots(const InstructionSet& set);

/// Adds to each int32 lane of `sums` the products of its four bytes in `a`, unsigned, and in `b`, signed. The
/// bytes of `a` use only their low `a_bits` bits. It is exact on every instruction set.
Reg add_byte_dots(const Reg& sums, const Reg& a, const Reg& b, int a_bits);

bool has_int16_dots(const InstructionSet& set);

/// Adds to each int32 lane of `sums` the products of its two int16 in `a` and in `b`. Needs `has_int16_dots`.
Reg add_int16_dots(const Reg& a, const Reg& b, const Reg& sums);

bool has_bfloat16_dots(const InstructionSet& set);

/// Adds to each float32 lane of `sums` the products of its two bfloat16 in `a` and in `b`: the second, and
/// then the first, each as a fused multiply-add. It flushes subnormal numbers. Needs `has_bfloat16_dots`.
Reg add_bfloat16_dots(const Reg& a, const Reg& b, const Reg& sums);

/// The same bits, in lanes of another width.
Reg relaned(const Reg& x, DType dtype);

}  // namespace tarry::cpu
