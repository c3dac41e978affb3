#include "fusion/grouping/cones.h"

#include <algorithm>

#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

Cone loaded(const FlowOp& op, OpId id) {
  return {.cost = 1, .sources = BitSet<std::uint64_t>::of(id % 64), .source_width = size_of(op.dtype)};
}

int own_cost(const FlowOp& op) {
  if (op.kind == OpKind::Map || op.kind == OpKind::Reduce) return info(op.scalar).cost;
  return op.kind == OpKind::Update || op.kind == OpKind::Gather ? kIndexingCost : 0;
}

/// Whether each element of the operand goes to one element of the op.
bool passes_each_element(const Dataflow& flow, const FlowOp& op, const FlowOp& operand) {
  return (op.kind == OpKind::Map || is_view(op.kind)) && flow.elements(op).is(flow.elements(operand));
}

}  // namespace

std::vector<Cone> measure_cones(const Dataflow& flow, const std::vector<OpForm>& forms) {
  std::vector<Cone> cones(flow.size());
  std::vector<int> shifted_reads(flow.size());
  for (const OpId id : flow.order()) {
    const FlowOp& op = flow[id];
    if (op.kind == OpKind::View && op.is_shifted) ++shifted_reads[op.operands[0]];
  }
  const auto as_read = [&](OpId id) {
    const Form form = forms[id].form;
    if (flow[id].output || form == Form::Memory || form == Form::InPlace) return loaded(flow[id], id);
    // What a stencil will not recompute is stored, which makes the ops after it cheap.
    if ((shifted_reads[id] - 1) * cones[id].cost > cost_of_passes(2, flow[id].dtype))
      return loaded(flow[id], id);
    if (form != Form::Reduction && form != Form::Gemm) return cones[id];
    Cone cone = loaded(flow[id], id);
    cone.follows = id;
    cone.has_reduction = true;
    return cone;
  };

  for (const OpId id : flow.order()) {
    const FlowOp& op = flow[id];
    Cone& cone = cones[id];
    cone.cost = own_cost(op);
    bool broadcasts_reduction = false;
    for (auto operand = op.operands.begin(); operand != op.operands.end(); ++operand) {
      if (std::find(op.operands.begin(), operand, *operand) != operand) continue;
      const Cone read = as_read(*operand);
      cone.has_reduction |= read.has_reduction;
      const bool one_to_one = passes_each_element(flow, op, flow[*operand]);
      if (op.kind == OpKind::Map && !one_to_one) {
        cone.cost += std::min(read.cost, 1);  // What is broadcast is computed in an outer loop, or stored.
        broadcasts_reduction |= read.has_reduction;
        continue;
      }
      cone.cost = std::min(cone.cost + read.cost, kCostCap);
      cone.sources |= read.sources;
      cone.source_width = std::max(cone.source_width, read.source_width);
      if (one_to_one) cone.follows = std::max(cone.follows, read.follows);
    }
    // It belongs with that reduction's loops, and if the contraction cannot join those, its result is what to
    // store.
    if (broadcasts_reduction && cone.follows != kNoOp && flow[cone.follows].kind == OpKind::Contract)
      cone.follows = kNoOp;
    if (forms[id].form == Form::Reduction || forms[id].form == Form::Gemm) {
      cone.follows = id;
      cone.has_reduction = true;
    }
  }
  return cones;
}

}  // namespace tarry::fusion
