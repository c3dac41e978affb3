#include "fusion/lowering/extern_calls.h"

#include <algorithm>
#include <set>

namespace tarry::fusion {
namespace {

bool is_read(OpId result, const Dataflow& flow) {
  return flow[result].output || std::ranges::any_of(flow.order(), [&](OpId id) {
           return flow[id].kind != OpKind::Result && std::ranges::count(flow[id].operands, result) > 0;
         });
}

/// The gathers and scatters that a call depends on, apart from those that an earlier effect has checked.
std::vector<OpId> lookups_behind(OpId call, const Dataflow& flow) {
  std::vector<OpId> lookups;
  std::set<OpId> unvisited(flow[call].operands.begin(), flow[call].operands.end());
  std::set<OpId> seen = unvisited;
  while (!unvisited.empty()) {
    const FlowOp& op = flow[unvisited.extract(unvisited.begin()).value()];
    if (op.call && op.call->has_effect) continue;
    if (is_lookup(op.kind)) lookups.push_back(op.owner);
    for (const OpId operand : op.operands) {
      if (seen.insert(operand).second) unvisited.insert(operand);
    }
  }
  return lookups;
}

}  // namespace

Step lower_call(OpId call, const Dataflow& flow) {
  const FlowOp& op = flow[call];
  Step step{.kind = StepKind::Extern, .call = {op.call}, .buffers = op.operands};
  for (OpId result = call; result < call + op.call->result_count; ++result) {
    step.ops.push_back(result);
    step.buffers.push_back(result);
    step.call.is_read.push_back(is_read(result, flow));
  }
  for (const OpId id : step.buffers) {
    step.program.buffers.push_back(flow[id].dtype);
    step.call.ranks.push_back(flow[id].rank());
    for (const Size size : flow[id].shape) step.sizes.push_back(size.id());
  }
  step.program.size_count = static_cast<int>(step.sizes.size());
  if (op.call->has_effect) step.call.lookups = lookups_behind(call, flow);
  return step;
}

}  // namespace tarry::fusion
