#pragma once

#include <map>

#include "graph/program.h"

namespace tarry::cpu {

/// A concatenation selects each element from one of its pieces, and most vectors lie wholly in one. This
/// takes from a block the costly statements that only one piece needs, by the selection that they serve, so
/// that they can be skipped where no lane is in that piece. `uneven` is the axis of lanes that may disagree,
/// if any. Where they cannot, any piece is worth skipping.
std::map<ValueId, Block> take_costly_pieces(const Program& program, Block& block, AxisId uneven);

/// The conditions that choose among the pieces that are joined along a vector loop. The loop is best run in
/// stretches between their edges, where all lanes agree and nothing is masked.
std::vector<ValueId> joined_regions(const Program& program, const Loop& loop);

}  // namespace tarry::cpu
