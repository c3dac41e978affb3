#pragma once

#include <span>

#include "fusion/lowering/axis_merging.h"

// Compiles small strides into a kernel. A stride is normally a launch argument, so a vector loop has to
// gather along it. If the stride is known to be 2, 3 or 4, the loop can load whole vectors and shuffle them.
//
//   for a column of an n x 3 matrix
//   before   load x[stride * i]
//   after    load x[3 * i]          guard: stride == 3

namespace tarry::fusion {

/// Specialises each small stride in `indices` that belongs to a long loop of a large kernel. Returns whether
/// there was one, in which case the group must be lowered again.
bool specialize_small_steps(const IndexTable& table, std::span<const IndexId> indices,
                            const MergedAxes& axes);

}  // namespace tarry::fusion
