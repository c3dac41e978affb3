#pragma once

#include <vector>

#include "graph/program.h"

namespace tarry::cpu {

/// Asks for what the foremost of some loads of one buffer will read so many steps of `axis` later.
struct Prefetch {
  std::vector<ValueId> loads;
  AxisId axis;
  int steps;
};

/// What each step of a lane loop should fetch, where the processor would not see it coming.
std::vector<Prefetch> prefetches(const Program& program, const Loop& lanes, const Loop& around);

}  // namespace tarry::cpu
