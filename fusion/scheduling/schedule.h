#pragma once

#include "fusion/lowering/axis_merging.h"
#include "graph/plan.h"

namespace tarry::fusion {

/// Gives a program its loops: their order, which of them are vectorised, and what is computed in each.
void schedule(Step& step, const MergedAxes& axes, const Target& target);

}  // namespace tarry::fusion
