#pragma once

#include "fusion/grouping/group.h"
#include "fusion/lowering/axis_merging.h"

// Lowering turns a group of tensor ops into scalar values and stores, as functions of loop counters. Views
// become arithmetic on offsets, an operand from outside the group becomes a load, and axes that every access
// walks densely become one. For `sum(exp(x), axis=(1, 2))` of a dense x:
//
//   before   %1 = exp(%0)                after    axis i0 < n0 (parallel)
//            %2 = reduce add(%1)                  axis i1 < n1
//                 over axes 1 and 2               b1[i0] = reduce add(exp(b0[n1*i0 + i1]) for i1)
//
// Values keep the dtypes that the user sees, until legalize.h. The scheduler then puts them in loops.

namespace tarry::fusion {

struct LoweredGroup {
  /// Its program has axes, values and stores, and no loops yet.
  Step step;
  MergedAxes axes;
};

LoweredGroup lower(Group& group, const Dataflow& flow, const std::vector<OpForm>& forms);

}  // namespace tarry::fusion
