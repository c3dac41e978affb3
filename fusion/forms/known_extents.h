#pragma once

#include "fusion/forms/forms.h"
#include "fusion/tuning.h"

// Sizes are launch arguments, but for a few short extents that a kernel is much quicker for knowing.

namespace tarry::fusion {

/// Whether a dimension is short enough, in a large enough op, to be unrolled.
bool is_worth_unrolling(Size extent, Size work);

/// Ties the plan to the extents of `dims`, if each is tiny and they have at most so many points.
bool specialize_if_tiny(const std::vector<Size>& shape, DimSet dims, std::int64_t most_points,
                        const Dataflow& flow);

/// The short inner extent of a dot product or of a reduction over blocks is mostly a fixed property of a
/// model, and a loop that knows it is much quicker.
void specialize_block_extent(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms);

/// A large stack of a few tensors is best copied one after another, and so must be known to be few.
void specialize_stacked_extent(const FlowOp& update, int pieces, const Dataflow& flow);

}  // namespace tarry::fusion
