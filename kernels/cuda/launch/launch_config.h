#pragma once

#include "graph/rounding.h"
#include "kernels/cuda/emit/mapping.h"
#include "runtime/cuda/launch.h"

namespace tarry::cuda {

/// A mapping at one launch's sizes.
struct LaunchConfig {
  Geometry geometry;
  std::int64_t tasks = 1;
  std::int64_t partitions = 1;  ///< Of the parallel vector axis.
  std::int64_t column_team = 1;
  /// Whether each stream's rows start a whole number of packs apart.
  bool strides_aligned = true;
};

LaunchConfig launch_config(const Program& program, const Mapping& mapping, const std::int64_t* arguments,
                           int multiprocessors);

/// Whether each stream's first element starts a pack.
bool starts_aligned(const Program& program, const Mapping& mapping, const std::int64_t* arguments);

/// The product of the extents, at one launch.
std::int64_t points_of(const Program& program, const std::vector<AxisId>& axes,
                       const std::int64_t* arguments);

}  // namespace tarry::cuda
