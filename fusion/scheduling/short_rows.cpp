#include "fusion/scheduling/short_rows.h"

#include <algorithm>

#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

/// `runs` is how often the block runs, or nothing outside all loops.
bool repeats_short_vectors(const Block& block, std::optional<Size> runs, const std::vector<Loop>& loops,
                           const MergedAxes& axes, std::int64_t least_runs) {
  return std::ranges::any_of(block, [&](const Statement& statement) {
    if (statement.kind != Statement::Kind::Loop) return false;
    const Loop& loop = loops[statement.id];
    const Size extent = axes.loops[loop.axis].extent;
    if (!loop.vectorized)
      return repeats_short_vectors(loop.body, runs ? *runs * extent : extent, loops, axes, least_runs);
    return runs && !extent.known() && min(*runs - least_runs, -extent + kLongestShortRow) >= 0;
  });
}

/// The middle of the power of two that an extent is in, so that few lengths need a plan of their own.
std::optional<double> estimate(Size extent) {
  if (extent > kLongestShortRow) return std::nullopt;
  if (const auto known = extent.known()) return static_cast<double>(*known);
  std::int64_t bound = kLongestUnrolledExtent;
  while (extent > bound) bound *= 2;
  return 0.75 * static_cast<double>(bound);
}

class RowFinder {
 public:
  RowFinder(const Program& program, AxisId vector_axis, const ShortExtents& extents)
      : program_(program), vector_axis_(vector_axis), extents_(extents) {}

  /// `inner` are the axes of the loops between the vector loop and the block.
  void search(const Block& block, AxisSet inner) {
    for (const Statement& statement : block) {
      if (statement.kind == Statement::Kind::Loop) {
        const Loop& loop = program_.loops[statement.id];
        search(loop.body, inner | AxisSet::of(loop.axis));
      } else if (statement.kind == Statement::Kind::Store &&
                 program_.stores[statement.id].combine == kAssign) {
        consider(statement, program_.stores[statement.id].offset, inner);
      } else if (statement.kind == Statement::Kind::Compute && program_.is_plain_load(statement.id)) {
        consider(statement, program_.values[statement.id].operands[0], inner);
      }
    }
  }

  std::vector<ShortRow> found;

 private:
  void consider(const Statement& access, ValueId offset, AxisSet inner) {
    const bool gathers = program_.is_plain(offset) &&
                         program_.stride(offset, vector_axis_) == Program::Stride::Constant &&
                         program_.small_step(offset, vector_axis_) == 0;
    const AxisSet axes = program_.values[offset].varies & inner;
    if (!gathers || axes.size() > 2 || std::ranges::count(found, access, &ShortRow::access) > 0) return;
    ShortRow row{access};
    double elements = 1;
    for (const AxisId axis : axes) {
      if (!extents_[axis] || program_.axes[axis].partial != kNoAxis ||
          program_.factor(offset, axis) == kNoValue)
        return;
      elements *= *extents_[axis];
      const bool is_along = row.along == kNoAxis && program_.stride(offset, axis) == Program::Stride::Unit;
      (is_along ? row.along : row.down) = axis;
    }
    if (row.along != kNoAxis && elements <= kMostShortRowElements) found.push_back(row);
  }

  const Program& program_;
  const AxisId vector_axis_;
  const ShortExtents& extents_;
};

}  // namespace

ShortExtents short_extents(const Block& nest, const std::vector<Loop>& loops, const MergedAxes& axes,
                           const Target& target) {
  ShortExtents extents;
  // Work that is too little to share among tasks is not worth another kernel either.
  const std::int64_t least_runs = target.costs.serial_work / (kLongestShortRow + 1);
  if (!target.can.loop_tiling || !repeats_short_vectors(nest, std::nullopt, loops, axes, least_runs))
    return extents;
  for (const auto& axis : axes.loops) extents.push_back(estimate(axis.extent));
  return extents;
}

std::vector<ShortRow> short_rows_in(const Program& program, const Loop& loop, const ShortExtents& extents) {
  if (extents.empty()) return {};
  RowFinder finder(program, loop.axis, extents);
  finder.search(loop.body, {});
  return std::move(finder.found);
}

}  // namespace tarry::fusion
