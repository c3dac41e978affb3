#include "fusion/scheduling/loop_tiling.h"

#include <algorithm>

#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

/// Whether all that a loop stores is the split-K partials of its one inner loop. They can then be added to in
/// memory, since no epilogue has changed them.
bool allows_unroll_and_jam(const Program& program, const Loop& loop) {
  const Loop* const rows = only_inner_loop(program, loop);
  if (rows == nullptr || !loop.accumulators.empty()) return false;
  const auto stores_another_value = [&](const Statement& statement) {
    return statement.kind == Statement::Kind::Store &&
           std::ranges::count(rows->accumulators, program.stores[statement.id].value) == 0;
  };
  const bool is_split = program.axes[rows->axis].partial != kNoAxis;
  return is_split && program.parallel.has(loop.axis) && std::ranges::none_of(loop.body, stores_another_value);
}

}  // namespace

bool allows_row_tiles(const Program& program, const Loop& loop) {
  const Loop* const rows = only_inner_loop(program, loop);
  if (rows == nullptr || !program.parallel.has(rows->axis) || !program.parallel.has(loop.axis)) return false;
  const bool has_few_rows = program.values[program.axes[rows->axis].extent].kind == ValueKind::Literal;
  if (has_few_rows) return false;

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

void tile_loops(Program& program) {
  for (Loop& loop : program.loops) {
    if (!loop.vectorized) continue;
    if (allows_unroll_and_jam(program, loop)) {
      loop.tiling = Loop::Tiling::UnrollAndJam;
    } else if (allows_row_tiles(program, loop)) {
      loop.tiling = Loop::Tiling::RowTiles;
    }
  }
}

}  // namespace tarry::fusion
