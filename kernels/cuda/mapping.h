#pragma once

#include <cstdint>
#include <vector>

#include "graph/program.h"
#include "runtime/cuda/launch.h"

namespace tarry::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kLargestBlock = 512;
/// A row that is kept on chip is in registers, this many elements to a thread.
inline constexpr int kKeptItems = 16;
/// A turned tile has this many threads along the lanes, and a warp's worth of rows.
inline constexpr int kTurningLanes = 8;

/// How a loop program is laid over a GPU's threads. It depends on no size.
///
/// Each point of the parallel axes is a task. A block's x dimension runs along the lanes, and its y dimension
/// over tasks. Where the lane loop is parallel itself, a task is one stretch of it.
struct Mapping {
  /// Which threads work on one task's folds.
  enum class Team : std::uint8_t {
    None,
    Row,     ///< Those along x, in the task's lane loops. All of them do the work between those loops.
    Column,  ///< Some along y, which take turns at the steps of the task's outermost loops.
  };
  /// Neighbouring elements, which are moved in packs of up to 16 bytes if the launch finds them aligned.
  struct Stream {
    int buffer;
    ValueId offset;
    AxisId along;
  };

  explicit Mapping(const Program& program);

  std::vector<AxisId> grid;  ///< The parallel axes, outermost first.
  AxisId grid_lane = kNoAxis;
  /// The grid axis that goes a tile at a time, for the sake of the loads that are turned.
  AxisId turn = kNoAxis;
  std::vector<ValueId> turned;

  Team team = Team::None;
  std::vector<bool> lanes;  ///< By loop: whether it is one of a row team's.
  AxisSet team_axes;        ///< Of the loops that the team divides.
  AxisSet kept;             ///< Of the lane loops that take their whole row in one step.
  bool scans_in_lanes = false;

  std::vector<Stream> streams;
  int pack = 1;   ///< Elements in one access.
  int items = 1;  ///< Elements of a thread, in one step of a lane loop.

  bool is_stream(ValueId offset, int buffer, AxisId lane) const;
};

/// A mapping at one launch's sizes.
struct Spread {
  Geometry geometry;
  std::int64_t tasks = 1;
  std::int64_t stretches = 1;  ///< Of the parallel lane axis.
  std::int64_t column_team = 1;
  /// Whether each stream's rows start a whole number of packs apart.
  bool strides_aligned = true;
};

Spread spread(const Program& program, const Mapping& mapping, const std::int64_t* arguments,
              int multiprocessors);

/// Whether each stream's first element starts a pack.
bool starts_aligned(const Program& program, const Mapping& mapping, const std::int64_t* arguments);

/// Calls `visit` on each statement of a block and of the loops in it, the outer ones first.
void for_each_statement(const Program& program, const Block& block, const auto& visit) {
  for (const Statement& statement : block) {
    visit(statement);
    if (statement.kind == Statement::Kind::Loop)
      for_each_statement(program, program.loops[statement.id].body, visit);
  }
}

bool has_loops(const Block& block);

/// The product of the extents, at one launch.
std::int64_t points_of(const Program& program, const std::vector<AxisId>& axes,
                       const std::int64_t* arguments);

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t unit) { return (count + unit - 1) / unit; }

}  // namespace tarry::cuda
