#pragma once

#include "graph/rounding.h"
#include "kernels/cuda/emit/mapping.h"
#include "runtime/cuda/launch.h"

// Chooses the grid, the block and the teams' sizes for a mapping, at one launch's sizes. None of it is
// compiled in, so one kernel serves every size. For `sum(x, axis=1)` on float32:
//
//     x is 100000 x 64      ==>    8 threads to a row, and 32 rows to a block
//     x is 300 x 100000     ==>    512 threads to a row, and a block for each

namespace tarry::cuda {

struct LaunchConfig {
  Geometry geometry;
  std::int64_t tasks = 1;
  std::int64_t partitions = 1;   ///< Of the parallel vector axis.
  std::int64_t column_team = 1;  ///< Its members.
  /// Whether the rows of each contiguous access start a whole number of packs apart.
  bool strides_aligned = true;
};

LaunchConfig launch_config(const Program& program, const Mapping& mapping, const std::int64_t* arguments,
                           int multiprocessors);

/// Whether each contiguous access starts at a whole pack. Addresses change, so this is asked at each launch.
bool starts_aligned(const Program& program, const Mapping& mapping, const std::int64_t* arguments);

/// The product of the extents, at one launch.
std::int64_t points_of(const Program& program, const std::vector<AxisId>& axes,
                       const std::int64_t* arguments);

}  // namespace tarry::cuda
