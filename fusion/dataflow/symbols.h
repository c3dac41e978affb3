#pragma once

#include <vector>

#include "graph/graph.h"
#include "graph/size.h"

namespace tarry::fusion {

/// The shape of each op, in as few symbols as the ops allow. Where a reshape splits or merges dimensions, the
/// large one becomes the product of the small ones. Which ones those are is guarded.
std::vector<std::vector<Size>> symbolic_shapes(const Graph& graph, SizeTable& sizes);

}  // namespace tarry::fusion
