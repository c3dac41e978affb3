#pragma once

#include "fusion/axis_merging.h"
#include "graph/plan.h"

namespace tarry::fusion {

/// Gives a program its loops: their order, which of them run in lanes, and what is computed in each.
void schedule(Program& program, const MergedAxes& axes, const Target& target);

}  // namespace tarry::fusion
