#pragma once

#include <optional>

#include "graph/graph.h"

// What recording guarantees of a graph, for those that come from a trace.

namespace tarry::inspect {

/// Nothing if they do not broadcast.
std::optional<Shape> broadcast(const Shape& first, const Shape& second);

/// What no tensor call could have recorded about this op, or null. Those before it must be sound. A kernel
/// for sound ops stays inside its buffers.
const char* problem_with(const Graph& graph, OpId id);

}  // namespace tarry::inspect
