#include "fusion/scheduling/loop_tiling.h"

#include <algorithm>

#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

/// Whether all that a loop stores is its inner loop's results. They can then be added to in memory, since no
/// epilogue has changed them.
bool stores_only_partials(const Program& program, const Loop& loop, const Loop& rows) {
  const auto stores_another_value = [&](const Statement& statement) {
    return statement.kind == Statement::Kind::Store &&
           std::ranges::count(rows.accumulators, program.stores[statement.id].value) == 0;
  };
  return loop.accumulators.empty() && std::ranges::none_of(loop.body, stores_another_value);
}

}  // namespace

bool allows_row_tiles(const Program& program, const Loop& loop) {
  const Loop* const rows = only_inner_loop(program, loop);
  if (rows == nullptr || !program.parallel.has(rows->axis) || !program.parallel.has(loop.axis)) return false;
  // An extent is compiled in only if it is short, and so few rows prefetch well as they are.
  if (program.has_known_extent(rows->axis)) return false;

  const auto is_along_a_row = [&](ValueId offset) {
    return program.stride(offset, loop.axis) <= Program::Stride::Reversed;
  };
  const auto is_cheap_to_repeat = [&](const Statement& statement) {
    if (statement.kind != Statement::Kind::Compute) return statement.kind == Statement::Kind::Loop;
    const Value& value = program.values[statement.id];
    if (value.kind == ValueKind::Load) return is_along_a_row(value.operands[0]);
    return cost_of(value) <= kMostCostRepeatedPerRow || program.is_shift(statement.id);
  };
  return std::ranges::all_of(program.stores, is_along_a_row, &Store::offset) &&
         std::ranges::all_of(loop.body, is_cheap_to_repeat);
}

void tile_loops(Step& step) {
  Program& program = step.program;
  for (Loop& loop : program.loops) {
    const Loop* const rows = only_inner_loop(program, loop);
    if (!loop.vectorized || !program.parallel.has(loop.axis) || rows == nullptr || !loop.short_rows.empty())
      continue;
    if (program.axes[rows->axis].partial != kNoAxis) {
      if (stores_only_partials(program, loop, *rows)) {
        loop.tiling = Loop::Tiling::UnrollAndJam;
      } else {
        step.refuse({Strategy::UnrollAndJam, "it stores more than the split-K partials"});
      }
    } else if (allows_row_tiles(program, loop)) {
      loop.tiling = Loop::Tiling::RowTiles;
    } else if (program.parallel.has(rows->axis) && !program.has_known_extent(rows->axis)) {
      step.refuse(
          {Strategy::RowTiles,
           "what its rows share is too costly to compute again, or they are not stored contiguously"});
    }
  }
}

}  // namespace tarry::fusion
