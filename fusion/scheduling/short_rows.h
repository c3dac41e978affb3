#pragma once

#include <optional>
#include <vector>

#include "fusion/lowering/axis_merging.h"
#include "graph/program.h"
#include "graph/target.h"

// A vector along a row of 5 has most of its lanes idle, and a horizontal reduction for each row. So where
// rows are short and many, each lane takes a row of its own. A vector's rows are transposed into scratch
// before the step that reads them, and out of it after the step that writes them.
//
//   before   for i < n0:                         after   for i < n0 (vectorised):
//              for j < 5 (vectorised):                     for j < 5:
//                s += x[5*i + j]                             s += x[5*i + j]
//              y[i] = s                                    y[i] = s

namespace tarry::fusion {

/// By axis, about how many steps it has, if it is known to be short.
using ShortExtents = std::vector<std::optional<double>>;

/// Empty unless a nest has a vector loop that runs many times, and is shorter than it was taken for. Each
/// vector loop leaves one guard, which fails both for long rows and for few, so most kernels serve all their
/// sizes as before.
ShortExtents short_extents(const Block& nest, const std::vector<Loop>& loops, const MergedAxes& axes,
                           const Target& target);

/// The accesses that would go through scratch if this loop were vectorised.
std::vector<ShortRow> short_rows_in(const Program& program, const Loop& loop, const ShortExtents& extents);

}  // namespace tarry::fusion
