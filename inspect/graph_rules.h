#pragma once

#include <string>

#include "graph/graph.h"

// What recording guarantees of a graph, for those that come from elsewhere: a trace, or a check's own
// additions.

namespace tarry::inspect {

/// Fills in `parameters` and each `first_parameter`, from the ops.
void lay_out_parameters(Graph& graph);

}  // namespace tarry::inspect
