#include "fusion/grouping/inline_cost.h"

#include <algorithm>

#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

InlineCost loaded(const FlowOp& op, OpId id) {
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

std::vector<InlineCost> estimate_inline_costs(const Dataflow& flow, const std::vector<OpForm>& forms) {
  std::vector<InlineCost> estimates(flow.size());
  std::vector<int> shifted_reads(flow.size());
  for (const OpId id : flow.order()) {
    const FlowOp& op = flow[id];
    if (op.kind == OpKind::View && op.is_shifted) ++shifted_reads[op.operands[0]];
  }
  const auto as_read = [&](OpId id) {
    const Form form = forms[id].form;
    if (flow[id].output || form == Form::Memory || form == Form::InPlace) return loaded(flow[id], id);
    // What a stencil will not recompute is stored, which makes the ops after it cheap.
    if ((shifted_reads[id] - 1) * estimates[id].cost > cost_of_passes(2, flow[id].dtype))
      return loaded(flow[id], id);
    if (form != Form::Reduction && form != Form::Gemm) return estimates[id];
    InlineCost estimate = loaded(flow[id], id);
    estimate.epilogue_of = id;
    estimate.has_reduction = true;
    return estimate;
  };

  for (const OpId id : flow.order()) {
    const FlowOp& op = flow[id];
    InlineCost& estimate = estimates[id];
    estimate.cost = own_cost(op);
    bool broadcasts_reduction = false;
    for (auto operand = op.operands.begin(); operand != op.operands.end(); ++operand) {
      if (std::find(op.operands.begin(), operand, *operand) != operand) continue;
      const InlineCost read = as_read(*operand);
      estimate.has_reduction |= read.has_reduction;
      const bool one_to_one = passes_each_element(flow, op, flow[*operand]);
      if (op.kind == OpKind::Map && !one_to_one) {
        estimate.cost +=
            std::min(read.cost, 1);  // What is broadcast is computed in an outer loop, or stored.
        broadcasts_reduction |= read.has_reduction;
        continue;
      }
      estimate.cost = std::min(estimate.cost + read.cost, kInlineCostCap);
      estimate.sources |= read.sources;
      estimate.source_width = std::max(estimate.source_width, read.source_width);
      if (one_to_one) estimate.epilogue_of = std::max(estimate.epilogue_of, read.epilogue_of);
    }
    // It belongs with that reduction's loops, and if the contraction cannot join those, its result is what to
    // store.
    if (broadcasts_reduction && estimate.epilogue_of != kNoOp &&
        flow[estimate.epilogue_of].kind == OpKind::Contract)
      estimate.epilogue_of = kNoOp;
    if (forms[id].form == Form::Reduction || forms[id].form == Form::Gemm) {
      estimate.epilogue_of = id;
      estimate.has_reduction = true;
    }
  }
  return estimates;
}

}  // namespace tarry::fusion
