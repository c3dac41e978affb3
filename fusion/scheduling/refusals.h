#pragma once

#include "graph/plan.h"

namespace tarry::fusion {

/// Records why a scheduled step has no vector loop, or has one that goes through memory an element at a time.
/// The cost model chose that, by no single rule, so it is read off the result. It changes no loop and adds no
/// guard.
void explain_slow_loops(Step& step);

}  // namespace tarry::fusion
