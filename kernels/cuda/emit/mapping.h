#pragma once

#include <cstdint>
#include <vector>

#include "graph/program.h"

// How a loop program is laid over a GPU's threads. The optimizer has chosen the loops, which of them are
// vectorised and which loads are best transposed. What is left is which threads take which steps. A mapping
// depends on no size, so it is compiled in. How many threads there are is up to launch/launch_config.h.
//
// Each point of the parallel axes is a task. A block's x dimension runs along the vector loop, and its y
// dimension over tasks. Where the vector loop is parallel itself, a task is one partition of it.
//
// A task's other loops are divided by up to two teams. The row team is the threads along x, and takes the
// vector loops. The column team is some threads along y, which interleave the steps of one other loop in each
// nest. Work outside a team's loops is done by all its members, and stored by one.
//
//     sum(x, axis=1)                           sum(x, axis=0)
//     for i (parallel):         tasks          for j (parallel, vectorised):   tasks, and threads along x
//       for j (vectorised):     row team         for i:                        column team
//         total += x[i, j]                         total += x[i, j]

namespace tarry::cuda {

inline constexpr int kWarp = 32;
/// A block that transposes has this many threads along x and a warp's worth along y, as device/vector.cuh has
/// it.
inline constexpr int kTransposingLanes = 8;

struct Mapping {
  /// A load or store with unit stride along a vector loop. It moves packs of up to 16 bytes if the launch
  /// finds them aligned.
  struct ContiguousAccess {
    int buffer;
    ValueId offset;
    AxisId along;
  };

  explicit Mapping(const Program& program);

  std::vector<AxisId> grid;    ///< The parallel axes, outermost first.
  AxisId grid_lane = kNoAxis;  ///< The one of them that is vectorised.
  /// The grid axis that goes a tile at a time, for the sake of the loads that are transposed.
  AxisId transpose = kNoAxis;
  /// Those of its `Loop::transposed` that have no condition and fit in shared memory.
  std::vector<ValueId> transposed;

  /// By loop: whether the row team divides it, and whether the column team does.
  std::vector<bool> lanes;
  std::vector<bool> columns;
  AxisSet row_axes;      ///< Of the row team's loops.
  AxisSet column_axes;   ///< Of the column team's loops.
  AxisSet scratch_axes;  ///< Of the vector loops with scratch. They take their whole row in one step.
  bool vectorizes_scans = false;
  /// A scatter's checked index. The blocks along y each go through all the steps, and take those whose index
  /// they own. So each place is written in order, and different places in parallel.
  ValueId owned_index = kNoValue;

  std::vector<ContiguousAccess> contiguous;
  int pack = 1;   ///< Elements in one access.
  int items = 1;  ///< Elements of a thread, in one step of a vector loop.

  bool has_row_team() const { return !row_axes.empty(); }
  bool has_column_team() const { return !column_axes.empty(); }
  bool is_contiguous(ValueId offset, int buffer, AxisId lane) const;
};

/// Calls `visit` on each statement of a block and of the loops in it, the outer ones first.
void for_each_statement(const Program& program, const Block& block, const auto& visit) {
  for (const Statement& statement : block) {
    visit(statement);
    if (statement.kind == Statement::Kind::Loop)
      for_each_statement(program, program.loops[statement.id].body, visit);
  }
}

}  // namespace tarry::cuda
