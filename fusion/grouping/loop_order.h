#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "graph/program.h"

namespace tarry::fusion {

/// Which of a kernel's loops must enclose which: a partial order on its axes, kept transitively closed. In a
/// softmax, the loop over rows must enclose the loop over columns, since each row has a sum of its own.
/// Grouping adds such constraints as it fuses, and scheduling picks one of the orders that they leave.
class LoopOrder {
 public:
  /// Whether `outer` can still be made to enclose `inner`.
  bool allows(AxisSet outer, AxisSet inner) const { return !outside(outer).meets(inner); }

  /// Makes each of `outer` enclose each of `inner`. The sets must be disjoint, and `allows` must hold.
  void require(AxisSet outer, AxisSet inner) {
    outer |= outside(outer);
    for (AxisId axis = 0; axis < AxisSet::kCapacity; ++axis) {
      if (inner.has(axis) || outside_[axis].meets(inner)) outside_[axis] |= outer;
    }
  }

  /// The axes that must enclose any of these.
  AxisSet outside(AxisSet axes) const {
    AxisSet all;
    for (const AxisId axis : axes) all |= outside_[axis];
    return all;
  }

  /// Sorts `wish` topologically, outermost first. Each place goes to the first axis that is allowed there.
  std::vector<AxisId> arrange(std::vector<AxisId> wish) const {
    AxisSet left;
    for (const AxisId axis : wish) left.add(axis);
    for (auto next = wish.begin(); next != wish.end(); left.remove(*next++)) {
      const auto free =
          std::find_if(next, wish.end(), [&](AxisId axis) { return !outside_[axis].meets(left); });
      std::rotate(next, free, free + 1);
    }
    return wish;
  }

 private:
  std::array<AxisSet, AxisSet::kCapacity> outside_{};
};

}  // namespace tarry::fusion
