#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "graph/program.h"

namespace tarry::fusion {

/// Which of a kernel's loops must enclose which: a partial order on its axes.
class LoopOrder {
 public:
  bool allows(AxisSet outer, AxisSet inner) const { return !outside(outer).meets(inner); }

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

  /// The axes in an allowed order, outermost first, that follows `wish` as far as it can.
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
