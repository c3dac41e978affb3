#pragma once

#include "fusion/scheduling/short_rows.h"
#include "graph/plan.h"

// Chooses the vector axis, by a small cost model. From the innermost axis out, it tries vectorising each, and
// keeps the choice if the whole nest gets cheaper. Contiguous accesses cost 1, and gathers far more.
//
//   before   for j < n0:                         after   for j < n0 (vectorised):
//              for i < n1:                                 for i < n1:
//                s += x[n0*i + j]                            s += x[n0*i + j]
//              y[j] = s                                    y[j] = s
//
// It goes by strides and by the extents that are compiled in. It takes the others for long, unless it is
// told that they are short (short_rows.h), since a choice by each size would need a kernel for each.

namespace tarry::fusion {

/// Marks the nest's vector loops, which are over `candidates` only, and the loads that are to be transposed
/// for them. Returns an estimate of the nest's cost, in additions.
double vectorize(Program& program, const Block& nest, AxisSet candidates, const ShortExtents& extents,
                 const Target& target);

}  // namespace tarry::fusion
