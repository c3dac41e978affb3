#pragma once

#include <cstdint>

#include "graph/target.h"

namespace tarry::cpu {

/// The sizes from which work takes the paths that are meant for large tensors. thresholds.cpp has the values
/// that depend on the machine, and the case for each.
struct Thresholds {
  Target target;

  /// A launch wakes one thread for each so much work.
  /// Unit: additions. Reasoned: about two microseconds, a few times what it takes to hand work to a spinning
  /// thread.
  double work_per_thread = 1 << 17;

  /// A result this large is written with non-temporal stores, since it would push itself out of the cache
  /// before anything read it.
  std::int64_t non_temporal_bytes;

  /// A GEMM's weight of this size is packed once, and the packed copy kept.
  /// Unit: bytes. Reasoned: a smaller one stays in the cache, and is packed from there at little cost.
  std::int64_t least_packed_bytes = 64 << 10;
};

/// This machine's. Tests lower them while nothing runs, to take those paths with small tensors.
Thresholds& thresholds();

}  // namespace tarry::cpu
