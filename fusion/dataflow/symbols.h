#pragma once

#include <vector>

#include "graph/graph.h"
#include "graph/size.h"

// Symbolic shape inference. Every size starts as a symbol of its own, and two are unified only where an op
// demands that they be equal, or where a reshape undoes another, and never because they happen to be. Where a
// reshape splits or merges dimensions, the large one becomes the product of the small ones, which lets index
// arithmetic cancel later. A size of 1 is the constant 1, since broadcasting makes it part of the plan's key.
//
//   y = reshape(x + b, (8, 2, 4))
//   before   x[8, 8]       b[8]       y[8, 2, 4]
//   after    x[m, p * q]   b[p * q]   y[m, p, q]

namespace tarry::fusion {

/// The shape of each op. Guards make sure that each reshape still splits and merges the same dimensions.
std::vector<std::vector<Size>> symbolic_shapes(const Graph& graph, SizeTable& sizes);

}  // namespace tarry::fusion
