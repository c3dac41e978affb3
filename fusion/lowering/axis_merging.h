#pragma once

#include <map>
#include <span>
#include <vector>

#include "fusion/grouping/group.h"

// Loop collapsing. A group has an axis for each dimension, and two of them become one loop if every index
// treats them as the rows and columns of a dense matrix. The loop is then long even if the rows are short,
// and tensors of different ranks share a kernel.
//
//   y = x + 1
//   before   for i < m: for j < n: y[i * n + j] = x[i * n + j] + 1
//   after    for k < m * n: y[k] = x[k] + 1
//
// In `y = x + bias`, the index of `bias[j]` moves along j alone, so the two loops stay.

namespace tarry::fusion {

/// The loops that a group's axes become.
struct MergedAxes {
  /// One loop for each axis.
  explicit MergedAxes(const Group& group);
  /// Merges what it can.
  /// - `indices` are all that the kernel computes, apart from bounds on a single axis.
  /// - `roles` are the sets of axes that each reduction and write runs over. Two axes merge only if each set
  /// has
  ///   both or neither.
  /// - `bounded` are the axes with such a bound. One can be the outer axis of a pair, since `i < 3` is
  ///   `k < 3 * n`, but not the inner.
  MergedAxes(const Group& group, std::span<const IndexId> indices, std::span<const AxisSet> roles,
             AxisSet bounded);

  AxisSet loops_of(AxisSet axes) const;

  /// The loop of each axis. The inner axis of a pair stands for both, and the outer has `kNoAxis`.
  std::vector<AxisId> loop_of;
  std::vector<IndexTable::LoopAxis> loops;
  LoopOrder order;
  /// For a bounded axis that was merged away: one of its steps is `length` steps of `axis`.
  struct Row {
    AxisId axis;
    Size length;
  };
  std::map<AxisId, Row> rows;

 private:
  void number_loops(const Group& group, const std::vector<IndexTable::LoopAxis>& axes, AxisSet merged_away);
};

}  // namespace tarry::fusion
