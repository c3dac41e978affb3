#include "kernels/cpu/thresholds.h"

#include <algorithm>

#include <unistd.h>

#include "runtime/cpu_allowance.h"

namespace tarry::cpu {

Thresholds& thresholds() {
  // The target follows the machine and not `threads()`, so that results do not change with that setting.
  static Thresholds current{
      .target = {.can = {.scratch = Target::Scratch::Cache,
                         .tile_fusion = Target::TileFusion::Rows,
                         .vector_scans = true,
                         .quantized_gemm = true,
                         .loop_tiling = true},
                 .limits = {.scratch_row = 1 << 16},
                 .costs = {.parallel_tasks = std::max(8, 2 * cpu_allowance()),
                           .lanes_per_task = 64,
                           .serial_work = 1 << 16,
                           .memory_bound_work = 1 << 19,
                           .least_channels = 16}},
      .non_temporal_bytes = std::clamp<std::int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE) / 2, 8 << 20, 32 << 20)};
  return current;
}

}  // namespace tarry::cpu
