#pragma once

#include <map>
#include <span>
#include <vector>

#include "fusion/grouping/group.h"

namespace tarry::fusion {

/// The loops that a group's axes become. Two axes are one loop if every index moves along them as along the
/// rows and columns of a dense matrix, and they play the same part in every reduction and write.
struct MergedAxes {
  /// Each axis on its own.
  explicit MergedAxes(const Group& group);
  /// `indices` are all that the kernel computes, but for those that only bound one of the `bounded` axes.
  /// `roles` are the axes of each reduction and write.
  MergedAxes(const Group& group, std::span<const IndexId> indices, std::span<const AxisSet> roles,
             AxisSet bounded);

  AxisSet loops_of(AxisSet axes) const;

  /// By axis. None if it was merged into another, which then counts for both.
  std::vector<AxisId> loop_of;
  std::vector<IndexTable::LoopAxis> loops;
  LoopOrder order;
  /// A step of a bounded axis that was merged away is so many steps of another.
  struct Row {
    AxisId axis;
    Size length;
  };
  std::map<AxisId, Row> rows;

 private:
  void number_loops(const Group& group, const std::vector<IndexTable::LoopAxis>& axes, AxisSet merged_away);
};

}  // namespace tarry::fusion
