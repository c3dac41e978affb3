#include "fusion/grouping/fusion_rules.h"

#include <algorithm>

#include "fusion/forms/split_k.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

bool is_full(const Group& group) {
  return group.computations.size() >= kMostComputationsPerKernel ||
         group.indices.axes().size() >= kMostAxesPerKernel;
}

/// A few views add nothing to a kernel but a load of their source. Storing one, such as a transposed weight,
/// would make a copy of that source, unless it is a part of something that need not be computed whole.
bool is_only_a_load(const FlowOp& op, const Dataflow& flow) {
  const FlowOp* source = &op;
  for (int views = 0; views < kMostViewsPerLoad && is_view(source->kind); ++views)
    source = &flow.operand(*source, 0);
  if (source == &op || is_view(source->kind)) return false;
  return source->operands.empty() || flow.elements(op) >= flow.elements(*source);
}

/// Whether it is wanted only in a narrow piece of a join, such as a border.
bool is_border_only(const Use& use, const Group& group) {
  return std::ranges::any_of(use.access.bounds, [&](const Bound& bound) {
    const Index& index = group.indices[bound.index];
    return index.terms.size() == 1 && index.terms.begin()->first.kind == Atom::Kind::Axis &&
           group.indices.size(bound.limit) * kBorderOnlyRatio <= group.indices.volume(index.axes);
  });
}

}  // namespace

std::optional<Reason> FusionRules::why_store(OpId id, std::span<const Use> uses) const {
  const FlowOp& op = flow_[id];
  if (op.operands.empty()) return std::nullopt;
  if (forms_[id].is_quantized && op.kind == OpKind::Map && std::ranges::all_of(uses, &Use::feeds_gemm))
    return std::nullopt;
  if (std::ranges::any_of(uses, [&](const Use& use) { return is_full(groups_[use.group]); }) &&
      !is_only_a_load(op, flow_)) {
    return Reason::KernelFull;
  }
  if (std::ranges::any_of(uses, [&](const Use& use) { return holds_many_terms(id, use); }))
    return Reason::HoldsManyTerms;
  if (const auto reason = why_not_feed_gemm(id, uses)) return reason;
  if (is_view(op.kind)) return std::nullopt;
  if (op.kind == OpKind::Gather &&
      std::ranges::any_of(uses, [](const Use& use) { return !use.access.bounds.empty(); })) {
    return Reason::CheckedIndex;
  }
  if (inline_costs_[id].epilogue_of != kNoOp) return why_not_once(id, uses);
  return is_cheaper_stored(id, uses) ? std::optional(Reason::CostlyToRecompute) : std::nullopt;
}

std::optional<Reason> FusionRules::why_not_fuse_into(OpId id, const Use& use) const {
  const Group& group = groups_[use.group];
  if (is_full(group)) return Reason::KernelFull;
  if (holds_many_terms(id, use)) return Reason::HoldsManyTerms;
  if (use.feeds_gemm || !group.covers({id, use.access})) return Reason::HeldByUser;
  if (inline_costs_[id].epilogue_of != kNoOp) return why_not_nest(id, use);
  const AxisSet axes = group.axes_of(use.access);
  const bool fits = group.parallel.within(axes) && group.order.allows(axes, use.context - axes);
  return fits ? std::nullopt : std::optional(Reason::LoopOrder);
}

bool FusionRules::holds_many_terms(OpId id, const Use& use) const {
  const Group& group = groups_[use.group];
  return flow_[id].accumulates && group.accumulating_ops >= kMostWaitingTerms &&
         group.term_bytes >= flow_.bytes(flow_[id]) * kMostWaitingTerms &&
         group.term_bytes >= group.accumulating_ops * kLeastTermBytes;
}

std::optional<Reason> FusionRules::why_not_feed_gemm(OpId id, std::span<const Use> uses) const {
  if (std::ranges::none_of(uses, &Use::feeds_gemm)) return std::nullopt;
  const FlowOp& op = flow_[id];
  const InlineCost& estimate = inline_costs_[id];
  bool refused = estimate.has_reduction || estimate.cost > kMostGemmPrologueCost;
  if (op.kind == OpKind::View || op.kind == OpKind::Update) refused = false;
  if (op.kind == OpKind::Reshape) {
    // Its source must be stored anyway. Stored in this shape, the product can read it as a plain matrix.
    refused = estimate.epilogue_of != kNoOp && flow_.operand(op, 0).kind == OpKind::View &&
              std::ranges::any_of(op.runs, [](const ReshapeRun& run) { return run.from.size() > 1; });
  }
  return refused ? std::optional(Reason::OtherGemm) : std::nullopt;
}

/// A reduction is computed once, and so is whatever follows it element for element, or the reduction would be
/// stored.
std::optional<Reason> FusionRules::why_not_once(OpId id, std::span<const Use> uses) const {
  if (uses.front().group != uses.back().group) return Reason::ReductionUsedTwice;
  if (uses.size() > 1 && forms_[inline_costs_[id].epilogue_of].form == Form::Gemm)
    return Reason::ReductionUsedTwice;
  const Group& group = groups_[uses.front().group];
  for (auto use = uses.begin(); use != uses.end(); ++use) {
    const auto is_apart = [&](const Use& other) {
      return group.are_disjoint(use->access, other.access) &&
             group.axes_of(use->access) == group.axes_of(other.access) && use->context == other.context;
    };
    if (!std::all_of(uses.begin(), use, is_apart)) return Reason::ReductionUsedTwice;
    if (const auto reason = why_not_nest(id, *use)) return reason;
  }
  return std::nullopt;
}

std::optional<Reason> FusionRules::why_not_nest(OpId id, const Use& use) const {
  const Group& group = groups_[use.group];
  const OpId reduction = inline_costs_[id].epilogue_of;
  if (group.has_gemm) return Reason::OtherGemm;
  if (!use.access.bounds.empty() || !group.is_injective(use.access)) return Reason::ReductionReadIrregularly;
  if (forms_[reduction].form == Form::Gemm) return why_not_epilogue(use);

  const AxisSet axes = group.axes_of(use.access);
  if (!group.order.allows(axes, use.context - axes)) return Reason::LoopOrder;
  if (flow_[id].kind == OpKind::Scan && !can_scan(flow_[id], use)) return Reason::RunsInOrder;
  if (!keeps_device_busy(flow_[reduction], use)) return Reason::TooLittleParallelism;
  return std::nullopt;
}

std::optional<Reason> FusionRules::why_not_epilogue(const Use& use) const {
  const Group& group = groups_[use.group];
  const AxisSet all = group.indices.all_axes();
  const bool is_epilogue = !group.has_reduction && group.parallel == all && group.axes_of(use.access) == all;
  return is_epilogue ? std::nullopt : std::optional(Reason::GemmNeedsOwnLoops);
}

bool FusionRules::can_scan(const FlowOp& scan, const Use& use) const {
  const Group& group = groups_[use.group];
  const IndexId index = use.access.indices[scan.dims.first()];
  const auto axis = group.indices.as_counter(index);
  if (!axis || group.indices.axes()[*axis].partial != kNoAxis) return false;
  const auto moves_with_it = [&](IndexId other) { return group.indices[other].axes.has(*axis); };
  const AxisSet along = AxisSet::of(*axis);
  return std::ranges::count_if(use.access.indices, moves_with_it) == 1 &&
         group.order.allows(group.axes_of(use.access) - along, along);
}

bool FusionRules::keeps_device_busy(const FlowOp& reduction, const Use& use) const {
  const Group& group = groups_[use.group];
  const AxisSet axes = group.axes_of(use.access);
  const AxisSet parallel = group.parallel & axes;
  if (parallel == axes && parallel == group.parallel) return true;  // No worse than on its own.
  const bool columns = reduces_columns(reduction, flow_, forms_);
  // Its loops would have to be the outer ones, and all the kernel's memory would be read in strips.
  if (columns && axes != use.context && group.indices.volume(use.context) >= target_.costs.memory_bound_work)
    return false;
  const Size results = group.indices.volume(parallel);
  const auto is_parallel = [&](Size work) {
    return is_enough_tasks(results, work, columns, target_) || work <= target_.costs.serial_work;
  };
  return is_parallel(flow_.sizes().product(flow_.domain(reduction))) &&
         (parallel == group.parallel || is_parallel(group.indices.volume(use.context | group.parallel)));
}

/// Whether a kernel would compute one element many times.
bool FusionRules::is_repeated(OpId id, const Use& use) const {
  const Group& group = groups_[use.group];
  const AxisSet axes = group.axes_of(use.access);
  if (!group.is_injective(use.access) && flow_.elements(flow_[id]) < group.indices.volume(axes)) return true;
  const AxisSet others = use.context - axes;
  if (use.feeds_gemm || axes.empty() || others.empty()) return false;
  // Axes are made from the outside in, so it is computed in an outer loop if its axes came first.
  return axes.last() > others.first() || !group.order.allows(axes, others);
}

bool FusionRules::is_cheaper_stored(OpId id, std::span<const Use> uses) const {
  const InlineCost& estimate = inline_costs_[id];
  const bool is_cheap = estimate.cost <= kMostRepeatedCost && !estimate.has_reduction;
  std::int64_t kernels = 0;
  std::int64_t computed = 0;
  for (auto use = uses.begin(), first = uses.begin(); use != uses.end(); ++use) {
    if (use->group != first->group) first = use;
    kernels += use == first ? 1 : 0;
    if (uses.size() > 1 && flow_[id].kind == OpKind::Update && is_border_only(*use, groups_[use->group]))
      continue;
    if (!is_cheap && is_repeated(id, *use)) return true;
    computed += groups_[use->group].are_disjoint(first->access, use->access) ? 0 : 1;
  }
  const std::int64_t recomputing = (computed - 1) * estimate.cost + (kernels - 1) * kCostPerByteMoved *
                                                                        estimate.sources.size() *
                                                                        estimate.source_width;
  // The kernel that stores it need not load it, unless it wants other elements than those it stores.
  const std::int64_t passes = computed > kernels ? kernels + 1 : kernels;
  return recomputing > cost_of_passes(passes, flow_[id].dtype) + computed;
}

}  // namespace tarry::fusion
