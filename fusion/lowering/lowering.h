#pragma once

#include "fusion/grouping/group.h"
#include "fusion/lowering/axis_merging.h"

namespace tarry::fusion {

struct LoweredGroup {
  /// Its program has axes, values and stores, and no loops yet.
  Step step;
  MergedAxes axes;
};

/// Spells a group out as scalar values, on as few axes as will do.
LoweredGroup lower(Group& group, const Dataflow& flow, const std::vector<OpForm>& forms);

}  // namespace tarry::fusion
