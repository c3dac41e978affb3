#pragma once

#include <cstdint>
#include <vector>

#include "graph/program.h"

namespace tarry::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kLargestBlock = 512;
/// A row that is kept on chip is in registers, this many elements to a thread.
inline constexpr int kKeptItems = 16;
/// A transposed tile has this many threads along the lanes, and a warp's worth of rows.
inline constexpr int kTransposingLanes = 8;

/// How a loop program is laid over a GPU's threads. It depends on no size.
///
/// Each point of the parallel axes is a task. A block's x dimension runs along the lanes, and its y dimension
/// over tasks. Where the vector loop is parallel itself, a task is one stretch of it.
///
/// A task's loops are divided by up to two teams. The row team is the threads along x, and takes the lane
/// loops. The column team is some threads along y, which take turns at the steps of one other loop in each
/// nest. Work outside a team's loops is done by all its members, and stored by one.
struct Mapping {
  /// Neighbouring elements, which are moved in packs of up to 16 bytes if the launch finds them aligned.
  struct Stream {
    int buffer;
    ValueId offset;
    AxisId along;
  };

  explicit Mapping(const Program& program);

  std::vector<AxisId> grid;  ///< The parallel axes, outermost first.
  AxisId grid_lane = kNoAxis;
  /// The grid axis that goes a tile at a time, for the sake of the loads that are transposed.
  AxisId transpose = kNoAxis;
  std::vector<ValueId> transposed;

  /// By loop: whether the row team divides it, and whether the column team does.
  std::vector<bool> lanes;
  std::vector<bool> columns;
  AxisSet row_axes;     ///< Of the row team's loops.
  AxisSet column_axes;  ///< Of the column team's loops.
  AxisSet kept;         ///< Of the vector loops that take their whole row in one step.
  bool vectorizes_scans = false;
  /// A scatter's checked index. Blocks along y each go through all the steps, and take those whose index they
  /// own. So every place is written in order, and different places side by side.
  ValueId owned_index = kNoValue;

  std::vector<Stream> streams;
  int pack = 1;   ///< Elements in one access.
  int items = 1;  ///< Elements of a thread, in one step of a vector loop.

  bool has_row_team() const { return !row_axes.empty(); }
  bool has_column_team() const { return !column_axes.empty(); }
  bool is_stream(ValueId offset, int buffer, AxisId lane) const;
};

/// Calls `visit` on each statement of a block and of the loops in it, the outer ones first.
void for_each_statement(const Program& program, const Block& block, const auto& visit) {
  for (const Statement& statement : block) {
    visit(statement);
    if (statement.kind == Statement::Kind::Loop)
      for_each_statement(program, program.loops[statement.id].body, visit);
  }
}

bool has_loops(const Block& block);

}  // namespace tarry::cuda
