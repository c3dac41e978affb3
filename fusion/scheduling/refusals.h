#pragma once

#include "graph/plan.h"

namespace tarry::fusion {

/// Records why a scheduled step has no vector loop, has one that goes through memory an element at a time, or
/// walks down its rows in strips. It changes no loop and adds no guard.
void explain_slow_loops(Step& step, const Target& target);

}  // namespace tarry::fusion
