#pragma once

#include "fusion/forms/forms.h"
#include "fusion/tuning.h"

// Compiles a few short extents into the kernel. Sizes are normally launch arguments, so that a new shape
// compiles nothing. But a loop over 3 coordinates or 32 quants is much faster when its extent is a constant,
// and such extents seldom change in a program. `Size::specialize` leaves a guard for each.
//
//   d = sum(p * p, 1), for p of 10000 x 3
//   before   for i < m: for k < n: d[i] += p[i, k] * p[i, k]
//   after    for i < m: d[i] = p[i, 0] * p[i, 0] + p[i, 1] * p[i, 1] + p[i, 2] * p[i, 2]      guard: n == 3

namespace tarry::fusion {

/// Whether a loop of `extent` steps, in a nest of `work` points, is short enough and repeated often enough to
/// be unrolled.
bool is_worth_unrolling(Size extent, Size work);

/// Whether each of `dims` is worth unrolling, and their product is at most `most_points`.
bool is_tiny(const std::vector<Size>& shape, DimSet dims, std::int64_t most_points, const Dataflow& flow);

/// Specialises the extents of `dims` if they are tiny, and returns whether it did.
bool specialize_if_tiny(const std::vector<Size>& shape, DimSet dims, std::int64_t most_points,
                        const Dataflow& flow);

/// Specialises the extents of a reduction that are likely to be constants of a model: a tiny window, or a
/// contiguous extent that is a small power of two, such as an attention head or a block of quants.
void specialize_block_extent(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms);

/// Specialises the new dimension of a large `stack` of `pieces` tensors. Its loop can then be unrolled, so
/// that each piece is copied in turn and nothing is selected.
void specialize_stacked_extent(const FlowOp& update, int pieces, const Dataflow& flow);

}  // namespace tarry::fusion
