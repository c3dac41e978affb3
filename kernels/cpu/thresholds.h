#pragma once

#include <cstdint>

#include "graph/target.h"

namespace tarry::cpu {

/// The sizes from which work takes the paths that are meant for large tensors.
struct Thresholds {
  Target target;
  /// In additions: about two microseconds' worth, a few times what it takes to hand work to a spinning
  /// thread.
  double work_per_thread = 1 << 17;
  /// A result this large would push itself out of the cache before anything read it.
  std::int64_t non_temporal_bytes;
  /// A smaller operand of a product stays in the cache, and is packed from there at little cost.
  std::int64_t least_packed_bytes = 64 << 10;
};

/// This machine's. Tests lower them while nothing runs, to take those paths with small tensors.
Thresholds& thresholds();

}  // namespace tarry::cpu
