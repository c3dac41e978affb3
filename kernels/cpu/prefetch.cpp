#include "kernels/cpu/prefetch.h"

#include <algorithm>
#include <map>

namespace tarry::cpu {
namespace {

constexpr int kTurnedRowsAhead = 2;
constexpr int kStencilBytesAhead = 4096;

bool reads_row(const Program& program, const Value& value, AxisId lanes, AxisId rows) {
  const ValueId offset = value.operands[0];
  return value.kind == ValueKind::Load && program.is_plain(offset) &&
         program.stride(offset, lanes) == Program::Stride::Unit &&
         program.stride(offset, rows) == Program::Stride::Constant;
}

}  // namespace

std::vector<Prefetch> prefetches(const Program& program, const Loop& lanes, const Loop& around) {
  std::vector<const Loop*> passes;
  for (const Statement& statement : around.body) {
    if (statement.kind == Statement::Kind::Loop && program.loops[statement.id].axis == lanes.axis)
      passes.push_back(&program.loops[statement.id]);
  }
  // Memory would stand idle during the longest of several passes over a row.
  if (*std::ranges::max_element(passes, {}, [&](auto* pass) { return cost_of(program, *pass); }) != &lanes)
    return {};

  std::map<int, std::vector<ValueId>> loads_by_buffer;
  for (const Loop* const pass : passes) {
    for (const auto& [kind, id, over] : pass->body) {
      if (kind == Statement::Kind::Compute && reads_row(program, program.values[id], lanes.axis, around.axis))
        loads_by_buffer[program.values[id].slot].push_back(id);
    }
  }
  std::vector<Prefetch> wanted;
  for (auto& [buffer, loads] : loads_by_buffer) {
    if (passes.size() > 1) {
      wanted.push_back({std::move(loads), around.axis, 1});
    } else if (!around.turned.empty()) {
      wanted.push_back({std::move(loads), around.axis, kTurnedRowsAhead});
    } else if (loads.size() > 1) {
      wanted.push_back({std::move(loads), lanes.axis, kStencilBytesAhead / size_of(program.buffers[buffer])});
    }
  }
  return wanted;
}

}  // namespace tarry::cpu
