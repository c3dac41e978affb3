#pragma once

#include <cstdint>
#include <optional>

#include "kernels/cuda/emit/gemm_source.h"
#include "kernels/cuda/emit/mapping.h"

namespace tarry::cuda {

/// The sizes from which work takes the paths that are meant for large tensors. They are reasoned from an
/// H100's figures, and have not been tuned on one.
struct Thresholds {
  /// In place of the device's own count.
  std::optional<int> multiprocessors;
  /// Half of what a multiprocessor holds, which is enough to cover the latency of memory.
  std::int64_t busy_threads = 1024;
  /// The elements that a block reads in a few microseconds, which makes it worth launching.
  std::int64_t block_work = 16384;
  std::int64_t scratch_row = std::int64_t{kLargestBlock} * kKeptItems;
  std::int64_t least_tiled_results = kTileThreads;
  /// Multiply-adds. A smaller product takes about as long as the launch that its epilogue would need after
  /// cuBLASLt.
  double library_work = 1 << 20;
};

/// Tests lower them while nothing runs, to take those paths with small tensors.
inline Thresholds& thresholds() {
  static Thresholds current;
  return current;
}

inline int multiprocessors_to_fill(int present) { return thresholds().multiprocessors.value_or(present); }

}  // namespace tarry::cuda
