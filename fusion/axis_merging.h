#pragma once

#include <span>
#include <vector>

#include "fusion/group.h"

namespace tarry::fusion {

/// The loops that a group's axes become. Two axes are one loop if every index moves along them as along the
/// rows and columns of a dense matrix, and they play the same part in every fold and write.
struct MergedAxes {
  /// Each axis on its own.
  explicit MergedAxes(const Group& group);
  /// `indices` are all that the kernel computes, and `roles` the axes of each fold and write.
  MergedAxes(const Group& group, std::span<const IndexId> indices, std::span<const AxisSet> roles);

  AxisSet loops_of(AxisSet axes) const;

  /// By axis. None if it was merged into another, which then counts for both.
  std::vector<AxisId> loop_of;
  std::vector<IndexTable::LoopAxis> loops;
  LoopOrder order;

 private:
  void number_loops(const Group& group, const std::vector<IndexTable::LoopAxis>& axes, AxisSet merged_away);
};

}  // namespace tarry::fusion
