#include "kernels/cpu/loops/prefetch.h"

#include <algorithm>
#include <map>

#include "kernels/cpu/tuning.h"

namespace tarry::cpu {
namespace {

using Kind = Statement::Kind;

/// By buffer, the accesses that are contiguous along their own loop and have a fixed stride along `rows`.
std::map<int, Prefetch> row_accesses(const Program& program, const std::vector<const Loop*>& loops,
                                     AxisId rows) {
  std::map<int, Prefetch> by_buffer;
  for (const Loop* const loop : loops) {
    const auto add = [&](int buffer, ValueId offset, int store) {
      if (program.is_plain(offset) && program.stride(offset, loop->axis) == Program::Stride::Unit &&
          program.stride(offset, rows) == Program::Stride::Constant) {
        by_buffer.try_emplace(buffer, Prefetch{.buffer = buffer, .store = store})
            .first->second.offsets.push_back(offset);
      }
    };
    for (const auto& [kind, id, over] : loop->body) {
      if (kind == Kind::Store) add(program.stores[id].buffer, program.stores[id].offset, id);
      if (kind == Kind::Compute && program.values[id].kind == ValueKind::Load)
        add(program.values[id].slot, program.values[id].operands[0], -1);
    }
  }
  return by_buffer;
}

}  // namespace

std::vector<Prefetch> prefetches(const Program& program, const Loop& lanes, const Loop& around) {
  std::vector<const Loop*> passes;
  for (const Statement& statement : around.body) {
    if (statement.kind == Kind::Loop && program.loops[statement.id].axis == lanes.axis)
      passes.push_back(&program.loops[statement.id]);
  }
  // Of several passes over a row, only the costliest prefetches: memory is idle for longest during it.
  if (*std::ranges::max_element(passes, {}, [&](auto* pass) { return cost_of(program, pass->body); }) !=
      &lanes)
    return {};

  std::vector<Prefetch> wanted;
  for (auto& [buffer, access] : row_accesses(program, passes, around.axis)) {
    const auto ask = [&, &access = access](AxisId axis, int steps) {
      access.axis = axis;
      access.steps = steps;
      wanted.push_back(std::move(access));
    };
    if (program.gemm || !around.transposed.empty()) {
      ask(around.axis, kPrefetchRows);
    } else if (access.store >= 0) {
      continue;
    } else if (passes.size() > 1) {
      ask(around.axis, 1);
    } else if (access.offsets.size() > 1 || !lanes.accumulators.empty()) {
      // A stencil, or a reduction that pauses at the end of each row.
      ask(lanes.axis, kPrefetchDistance / size_of(program.buffers[buffer]));
    }
  }
  return wanted;
}

}  // namespace tarry::cpu
