#include "fusion/scheduling/team_scans.h"

#include <algorithm>

#include "graph/op.h"

namespace tarry::fusion {
namespace {

using Stride = Program::Stride;

/// Whether every loop over the axis is an innermost one with a scan, and no two of its steps store to one
/// place.
bool can_run_as_team(const Program& program, AxisId axis) {
  const auto is_scan = [&](ValueId id) { return program.values[id].kind == ValueKind::Scan; };
  for (const Loop& loop : program.loops) {
    if (loop.axis != axis) continue;
    if (std::ranges::count(loop.body, Statement::Kind::Loop, &Statement::kind) > 0) return false;
    if (std::ranges::none_of(loop.accumulators, is_scan)) return false;
  }
  return std::ranges::all_of(program.stores, [&](const Store& store) {
    const Stride stride = program.stride(store.offset, axis);
    const bool may_collide = stride == Stride::Irregular || (stride == Stride::None && store.axes.has(axis));
    return store.combine == kAssign && !may_collide;
  });
}

bool has_access_along(const Program& program, AxisId axis) {
  const auto is_contiguous = [&](ValueId offset) {
    const Stride stride = program.stride(offset, axis);
    return stride == Stride::Unit || stride == Stride::Reversed;
  };
  return std::ranges::any_of(program.stores, is_contiguous, &Store::offset) ||
         std::ranges::any_of(program.values, [&](const Value& value) {
           return value.kind == ValueKind::Load && is_contiguous(value.operands[0]);
         });
}

/// Vector loops do not nest, so a scan inside a vectorised reduction stays as it is.
void move_vectors(Program& program, const Block& block, AxisId scan_axis) {
  for (const Statement& statement : block) {
    if (statement.kind != Statement::Kind::Loop) continue;
    Loop& loop = program.loops[statement.id];
    if (program.parallel.has(loop.axis)) {
      loop.vectorized = false;
      loop.transposed.clear();
    }
    if (loop.axis == scan_axis) loop.vectorized = true;
    if (!loop.vectorized) move_vectors(program, loop.body, scan_axis);
  }
}

}  // namespace

void vectorize_team_scans(Program& program) {
  if (program.serial.size() != 1) return;
  const AxisId axis = program.serial.first();
  // With no parallel axis, the alternative is a single thread.
  const bool pays = program.parallel.empty() || has_access_along(program, axis);
  if (pays && can_run_as_team(program, axis)) move_vectors(program, program.body, axis);
}

}  // namespace tarry::fusion
