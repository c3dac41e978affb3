#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "tarry/export.h"

namespace tarry {

/// Counters for the whole process, over all streams and devices.
struct Stats {
  std::int64_t flushes = 0;
  std::int64_t plans_built = 0;  ///< Flushes that ran the optimizer, having no cached plan.
  std::int64_t kernels_launched = 0;
  std::int64_t kernels_compiled = 0;
  std::int64_t kernels_loaded = 0;  ///< From the disk cache.
  std::int64_t compile_nanoseconds = 0;
  std::int64_t bytes_moved = 0;    ///< Read and written by kernels, each buffer counted once a kernel.
  std::int64_t copies_forced = 0;  ///< Writes that copied their target, since its old value was still needed.
  std::int64_t allocations = 0;    ///< Buffers handed out.
  std::int64_t system_allocations = 0;  ///< Those of them that the pool could not serve.
  std::int64_t bytes_live = 0;
  std::int64_t bytes_peak = 0;
  std::int64_t bytes_pooled = 0;  ///< Free, and kept for reuse.
};

/// Each counter, by name.
inline constexpr std::pair<std::string_view, std::int64_t Stats::*> kCounters[] = {
    {"flushes", &Stats::flushes},
    {"plans_built", &Stats::plans_built},
    {"kernels_launched", &Stats::kernels_launched},
    {"kernels_compiled", &Stats::kernels_compiled},
    {"kernels_loaded", &Stats::kernels_loaded},
    {"compile_nanoseconds", &Stats::compile_nanoseconds},
    {"bytes_moved", &Stats::bytes_moved},
    {"copies_forced", &Stats::copies_forced},
    {"allocations", &Stats::allocations},
    {"system_allocations", &Stats::system_allocations},
    {"bytes_live", &Stats::bytes_live},
    {"bytes_peak", &Stats::bytes_peak},
    {"bytes_pooled", &Stats::bytes_pooled},
};

TARRY_API Stats stats();

/// Starts `bytes_peak` again from `bytes_live`.
TARRY_API void reset_peak_memory();

/// Gives the pooled memory back to the system.
TARRY_API void trim_memory();

}  // namespace tarry
