#pragma once

#include <cstdint>
#include <optional>

#include "kernels/cuda/tuning.h"

namespace tarry::cuda {

/// The sizes from which work takes the paths that are meant for large tensors. Like those of tuning.h, they
/// have not been tuned on a GPU.
struct Thresholds {
  /// In place of the device's own count.
  std::optional<int> multiprocessors;

  /// The threads that keep one multiprocessor busy.
  /// Unit: threads. Reasoned: half of what it can hold is enough to hide the latency of memory.
  std::int64_t busy_threads = 1024;

  /// The least work that is worth a block of its own.
  /// Unit: elements. Reasoned: a block reads this many in a few microseconds, about the cost of a launch.
  std::int64_t block_work = 16384;

  /// The longest row that can wait in scratch.
  /// Unit: elements. Reasoned: it is what the largest block holds in registers, and must not be more.
  std::int64_t scratch_row = std::int64_t{kLargestBlock} * kScratchItems;

  /// The fewest results in each matrix of a tiled GEMM.
  /// Unit: elements. Reasoned: with fewer, not even each of a tile's 256 threads would have one.
  std::int64_t least_tiled_results = 256;

  /// The smallest GEMM that goes to cuBLASLt.
  /// Unit: multiply-adds. Reasoned: a smaller one takes about as long as the extra launch for its epilogue.
  double library_work = 1 << 20;
};

/// Tests lower them while nothing runs, to take those paths with small tensors.
inline Thresholds& thresholds() {
  static Thresholds current;
  return current;
}

inline int multiprocessors_to_fill(int present) { return thresholds().multiprocessors.value_or(present); }

}  // namespace tarry::cuda
