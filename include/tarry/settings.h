#pragma once

#include <cstdint>
#include <string>

#include "tarry/export.h"

namespace tarry {

/// With fusion off, every op is a kernel of its own, from the same generator. Default: `TARRY_FUSION`, or on.
TARRY_API void set_fusion(bool enabled);
TARRY_API bool fusion_enabled();

/// The most threads that one CPU kernel uses, the caller's included. Default: `TARRY_THREADS`, or
/// `OMP_NUM_THREADS`, or the CPUs that the process's affinity and its container's quota allow.
TARRY_API void set_threads(int count);
TARRY_API int threads();

/// Where compiled kernels are kept between runs; empty for nowhere. Default: `TARRY_CACHE_DIR`, or
/// `tarry` in the user's cache folder.
TARRY_API void set_cache_dir(const std::string& path);
TARRY_API std::string cache_dir();

/// A stream flushes by itself when it passes either bound.
struct QueueLimits {
  std::int64_t ops = 16384;
  std::int64_t bytes = 128 << 20;  ///< Of computed tensors that only the queue keeps alive.
};
TARRY_API void set_queue_limits(QueueLimits limits);
TARRY_API QueueLimits queue_limits();

}  // namespace tarry
