#pragma once

#include <vector>

#include "graph/program.h"

namespace tarry::cpu {

/// A software prefetch of what the highest of `offsets` into `buffer` will touch `steps` steps of `axis`
/// later.
struct Prefetch {
  int buffer;
  int store = -1;  ///< The store that makes the accesses, or -1 if loads do.
  std::vector<ValueId> offsets{};
  AxisId axis = kNoAxis;
  int steps = 0;
};

/// What each step of the vector loop `lanes` should prefetch, where the hardware would not. `around` is the
/// loop over its rows. In a softmax, for example, the pass that computes the exponentials prefetches the next
/// row.
std::vector<Prefetch> prefetches(const Program& program, const Loop& lanes, const Loop& around);

}  // namespace tarry::cpu
