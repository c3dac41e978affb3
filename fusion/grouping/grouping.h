#pragma once

#include <deque>
#include <vector>

#include "fusion/grouping/group.h"

namespace tarry::fusion {

struct Grouping {
  /// The last to run first.
  std::deque<Group> groups;
  std::vector<Boundary> boundaries;
};

/// Puts each op into the kernels that use it, or else stores it. It works from the outputs back, so that all
/// the uses of an op are known when its turn comes.
Grouping group_ops(const Dataflow& flow, const std::vector<OpForm>& forms, const Target& target, bool fuse);

}  // namespace tarry::fusion
