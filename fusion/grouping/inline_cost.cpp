#include "fusion/grouping/inline_cost.h"

#include <algorithm>
#include <functional>
#include <iterator>

#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

/// The cost of reading an op from memory.
InlineCost loaded(const FlowOp& op, OpId id) {
  return {.cost = 1, .sources = SourceSet(id), .source_width = size_of(op.dtype)};
}

int own_cost(const FlowOp& op) {
  if (op.kind == OpKind::Map || op.kind == OpKind::Reduce) return info(op.scalar).cost;
  return op.kind == OpKind::Update || op.kind == OpKind::Gather ? kIndexingCost : 0;
}

/// Whether each element of the operand goes to one element of the op.
bool passes_each_element(const Dataflow& flow, const FlowOp& op, const FlowOp& operand) {
  return (op.kind == OpKind::Map || is_view(op.kind)) && flow.elements(op).is(flow.elements(operand));
}

class Estimator {
 public:
  Estimator(const Dataflow& flow, const std::vector<OpForm>& forms)
      : flow_(flow), forms_(forms), estimates_(flow.size()), stencil_taps_(flow.size()) {}

  std::vector<InlineCost> run() {
    for (const OpId id : flow_.order()) {
      if (flow_[id].is_shifted) ++stencil_taps_[flow_[id].operands[0]];
    }
    for (const OpId id : flow_.order()) estimates_[id] = estimate(id);
    return std::move(estimates_);
  }

 private:
  InlineCost estimate(OpId id) const {
    const FlowOp& op = flow_[id];
    InlineCost total{.cost = own_cost(op)};
    bool broadcasts_reduction = false;
    for (auto operand = op.operands.begin(); operand != op.operands.end(); ++operand) {
      const bool is_repeat = std::find(op.operands.begin(), operand, *operand) != operand;
      if (is_repeat) continue;
      InlineCost read = cost_to_readers(*operand);
      const bool one_to_one = passes_each_element(flow_, op, flow_[*operand]);
      const bool is_broadcast = op.kind == OpKind::Map && !one_to_one;
      // A mask or a position that comes of a count is small, and is stored instead of what it applies to.
      if (is_broadcast && !is_float(flow_[*operand].dtype)) read.has_reduction = false;
      total.has_reduction |= read.has_reduction;
      if (is_broadcast) {
        // A broadcast operand is hoisted out of the inner loop, or stored. It costs a load at most.
        total.cost += std::min(read.cost, 1);
        broadcasts_reduction |= read.has_reduction;
        continue;
      }
      total.cost = std::min(total.cost + read.cost, kInlineCostCap);
      total.sources |= read.sources;
      total.source_width = std::max(total.source_width, read.source_width);
      if (one_to_one) total.epilogue_of = std::max(total.epilogue_of, read.epilogue_of);
    }

    // `scores - max(scores)` belongs in the softmax's loops, and not in the epilogue of the GEMM that gives
    // the scores. If the two cannot fuse, the scores are what to store.
    const bool follows_contraction =
        total.epilogue_of != kNoOp && flow_[total.epilogue_of].kind == OpKind::Contract;
    if (broadcasts_reduction && follows_contraction) total.epilogue_of = kNoOp;
    return with_own_reduction(id, std::move(total));
  }

  /// An op that is likely to be stored costs its readers only a load.
  InlineCost cost_to_readers(OpId id) const {
    const FlowOp& op = flow_[id];
    const OpForm& form = forms_[id];
    const bool is_in_memory = op.output || form.form == Form::Memory || form.form == Form::InPlace;
    const bool is_too_costly_for_stencil =
        (stencil_taps_[id] - 1) * estimates_[id].cost > cost_of_passes(2, op.dtype);
    if (is_in_memory || is_too_costly_for_stencil) return loaded(op, id);
    return form.has_accumulator() ? with_own_reduction(id, loaded(op, id)) : estimates_[id];
  }

  InlineCost with_own_reduction(OpId id, InlineCost estimate) const {
    if (!forms_[id].has_accumulator()) return estimate;
    estimate.epilogue_of = id;
    estimate.has_reduction = true;
    return estimate;
  }

  const Dataflow& flow_;
  const std::vector<OpForm>& forms_;
  std::vector<InlineCost> estimates_;
  /// For each op, how many shifted views of a stencil read it.
  std::vector<int> stencil_taps_;
};

}  // namespace

bool SourceSet::meets(const SourceSet& other) const {
  return std::ranges::find_first_of(latest_first_, other.latest_first_) != latest_first_.end();
}

SourceSet& SourceSet::operator|=(const SourceSet& other) {
  std::vector<OpId> both;
  both.reserve(latest_first_.size() + other.latest_first_.size());
  std::ranges::set_union(latest_first_, other.latest_first_, std::back_inserter(both), std::greater());
  both.resize(std::min(both.size(), kMostTrackedSources));
  latest_first_ = std::move(both);
  return *this;
}

std::vector<InlineCost> estimate_inline_costs(const Dataflow& flow, const std::vector<OpForm>& forms) {
  return Estimator(flow, forms).run();
}

}  // namespace tarry::fusion
