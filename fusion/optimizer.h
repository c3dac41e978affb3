#pragma once

#include "graph/plan.h"

namespace tarry {

/// Groups a graph's ops into kernels, and decides which memory each uses. With `fuse` off, every op but the
/// views and constants gets a kernel of its own. The same arguments always give the same plan.
Plan optimize(const Graph& graph, const Target& target, bool fuse);

}  // namespace tarry
