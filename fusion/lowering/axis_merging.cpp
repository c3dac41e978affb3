#include "fusion/lowering/axis_merging.h"

#include <algorithm>

namespace tarry::fusion {

MergedAxes::MergedAxes(const Group& group) { number_loops(group, group.indices.axes(), {}); }

MergedAxes::MergedAxes(const Group& group, std::span<const IndexId> indices, std::span<const AxisSet> roles,
                       AxisSet bounded) {
  std::vector<IndexTable::LoopAxis> axes = group.indices.axes();
  AxisSet candidates = AxisSet::below(static_cast<int>(axes.size())) - group.serial;
  for (const auto& axis : axes) {
    if (axis.partial != kNoAxis) candidates.remove(axis.partial);
  }

  const auto can_merge = [&](AxisId outer, AxisId inner) {
    const auto same_role = [&](AxisSet role) { return role.has(outer) == role.has(inner); };
    const auto is_dense = [&](IndexId id) {
      const auto& terms = group.indices[id].terms;
      const auto row = terms.find({Atom::Kind::Axis, outer});
      const auto column = terms.find({Atom::Kind::Axis, inner});
      if (row == terms.end() || column == terms.end()) return row == column;
      return (group.indices.size(column->second) * axes[inner].extent).id() == row->second;
    };
    return outer != inner && !bounded.has(inner) && same_role(group.parallel) &&
           std::ranges::all_of(roles, same_role) && std::ranges::all_of(indices, is_dense);
  };

  // From the innermost axis out, each absorbs others for as long as any will merge.
  AxisSet merged_away;
  for (AxisSet left = candidates; !left.empty(); left.remove(left.last())) {
    const AxisId inner = left.last();
    for (AxisSet others = candidates - merged_away; !merged_away.has(inner) && !others.empty();) {
      const AxisId outer = others.last();
      others.remove(outer);
      if (!can_merge(outer, inner)) continue;
      if (bounded.has(outer)) {
        bounded.add(inner);
        rows.try_emplace(outer, Row{outer, group.indices.volume({})});
        for (auto& [axis, row] : rows) {
          if (row.axis == outer) row = {inner, row.length * axes[inner].extent};
        }
      }
      axes[inner] = {axes[inner].extent * axes[outer].extent,
                     std::max(axes[inner].partial, axes[outer].partial)};
      merged_away.add(outer);
      others = candidates - merged_away;
    }
  }
  number_loops(group, axes, merged_away);
}

/// Numbers the axes that are left, and carries the group's loop order over to them.
void MergedAxes::number_loops(const Group& group, const std::vector<IndexTable::LoopAxis>& axes,
                              AxisSet merged_away) {
  const AxisSet kept = AxisSet::below(static_cast<int>(axes.size())) - merged_away;
  loop_of.assign(axes.size(), kNoAxis);
  for (const AxisId axis : kept) {
    loop_of[axis] = static_cast<AxisId>(loops.size());
    loops.push_back(
        {axes[axis].extent, axes[axis].partial == kNoAxis ? kNoAxis : loop_of[axes[axis].partial]});
  }
  for (const AxisId axis : kept) {
    order.require(loops_of(group.order.outside(AxisSet::of(axis))), AxisSet::of(loop_of[axis]));
  }
  order.require(loops_of(group.parallel), loops_of(kept - group.parallel));
}

AxisSet MergedAxes::loops_of(AxisSet axes) const {
  AxisSet mapped;
  for (const AxisId axis : axes) {
    if (loop_of[axis] != kNoAxis) mapped.add(loop_of[axis]);
  }
  return mapped;
}

}  // namespace tarry::fusion
