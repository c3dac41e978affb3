#include "kernels/cpu/thresholds.h"

#include <algorithm>

#include <unistd.h>

#include "runtime/cpu_allowance.h"

namespace tarry::cpu {
namespace {

/// graph/target.h says what each number bounds.
Target host_target() {
  Target target{.can = {.scratch = Target::Scratch::Cache,
                        .tile_fusion = Target::TileFusion::Rows,
                        .vector_scans = true,
                        .quantized_gemm = true,
                        .winograd = true,
                        .loop_tiling = true}};

  // Unit: elements. Reasoned: a row of float32 is then at most 256 KiB, which fits L2.
  target.limits.scratch_row = 1 << 16;

  // Unit: tasks. Reasoned: two for each core, so that a slow one can be relieved, and the same plans on all
  // machines of up to four cores. It does not follow `threads()`, so that results do not change with that.
  target.costs.parallel_tasks = std::max(8, 2 * cpu_allowance());

  // Unit: results. Reasoned: one wide step of a vector loop, which is four AVX-512 registers of float32.
  target.costs.lanes_per_task = 64;

  // Unit: elements. Reasoned: half of `work_per_thread`, so a cheap reduction this small would stay on one
  // thread however it was split.
  target.costs.serial_work = 1 << 16;

  // Unit: elements, so 2 MiB of float32, which is past L2. Case: large column reductions, which reached half
  // the bandwidth in strips of columns that they did in whole rows.
  target.costs.memory_bound_work = 1 << 19;

  // Unit: channels. Reasoned: one AVX-512 register of float32. Fewer would leave the microkernel's lanes
  // empty.
  target.costs.least_channels = 16;
  return target;
}

/// Unit: bytes. Reasoned: half of L3, since the inputs need the other half. It is clamped because a virtual
/// machine may report no L3, or one that it shares with others.
std::int64_t least_non_temporal_bytes() {
  return std::clamp<std::int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE) / 2, 8 << 20, 32 << 20);
}

}  // namespace

Thresholds& thresholds() {
  static Thresholds current{.target = host_target(), .non_temporal_bytes = least_non_temporal_bytes()};
  return current;
}

}  // namespace tarry::cpu
