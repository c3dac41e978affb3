#pragma once

#include "kernels/cpu/microkernels/float_gemm.h"

// GEMM microkernels for 8-bit integers, with 32-bit sums that wrap. Nothing saturates, so all give the same
// bits as the plain product does.
//
//     uint8 by int8, with VNNI:   sum += dot(a[p : p + 4], b[p : p + 4])                vpdpbusd
//     any others:                 sum += dot(int16(a[p : p + 2]), int16(b[p : p + 2]))  vpdpwssd or vpmaddwd

namespace tarry::cpu {

/// `left` is uint8 or int8, and the right operand is the other. Needs `has_byte_dots`.
const Microkernels& byte_quad_microkernels(DType left, const InstructionSet& set);

/// Needs `has_int16_dots`.
const Microkernels& int16_pair_microkernels(const InstructionSet& set);
/// For weights of `right`, which is uint8 or int8. Their packed copy keeps a byte for each.
const HalfPanels& byte_pair_panels(DType right, const InstructionSet& set);

}  // namespace tarry::cpu
