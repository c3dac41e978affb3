#pragma once

#include <vector>

#include "graph/program.h"

namespace tarry::cpu {

/// Asks for what the foremost of some accesses to one buffer will touch so many steps of `axis` later.
struct Prefetch {
  int buffer;
  int store = -1;  ///< If the accesses are this store.
  std::vector<ValueId> offsets{};
  AxisId axis = kNoAxis;
  int steps = 0;
};

/// What each step of a vector loop should fetch, where the processor would not see it coming.
std::vector<Prefetch> prefetches(const Program& program, const Loop& lanes, const Loop& around);

}  // namespace tarry::cpu
