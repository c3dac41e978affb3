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

/// Whether an op is just a few views of some source, such as a transposed weight. Even a full kernel takes
/// those in, since storing them would copy the source. A small slice of a computed value does not count:
/// storing it saves computing the rest.
bool is_only_a_load(const FlowOp& op, const Dataflow& flow) {
  const FlowOp* source = &op;
  for (int views = 0; views < kMostViewsPerLoad && is_view(source->kind); ++views)
    source = &flow.operand(*source, 0);
  if (source == &op || is_view(source->kind)) return false;
  return source->operands.empty() || flow.elements(op) >= flow.elements(*source);
}

/// Whether a use matters only in a narrow piece of a concat or a pad, such as a reflected border.
bool is_border_only(const Use& use, const Group& group) {
  return std::ranges::any_of(use.access.bounds, [&](const Bound& bound) {
    const Index& index = group.indices[bound.index];
    const bool is_along_one_axis =
        index.terms.size() == 1 && index.terms.begin()->first.kind == Atom::Kind::Axis;
    return is_along_one_axis &&
           group.indices.size(bound.limit) * kBorderOnlyRatio <= group.indices.volume(index.axes);
  });
}

/// Whether the op rounds computed floats to a narrower dtype, as quantising does.
bool is_narrowing(const FlowOp& op, const Dataflow& flow) {
  if (op.kind != OpKind::Map || op.scalar != ScalarOp::Cast) return false;
  const FlowOp& source = flow.operand(op, 0);
  return source.kind != OpKind::Input && is_float(source.dtype) && size_of(op.dtype) <= 2 &&
         size_of(op.dtype) < size_of(source.dtype);
}

bool is_bytes(const FlowOp& op) { return is_integer(op.dtype) && size_of(op.dtype) == 1; }

bool is_widened_bytes(const FlowOp& op, const Dataflow& flow) {
  return op.kind == OpKind::Map && op.scalar == ScalarOp::Cast && is_integer(op.dtype) &&
         size_of(op.dtype) == 4 && is_bytes(flow.operand(op, 0));
}

/// Whether the op is a few cheap maps of one tensor of bytes, as dequantising is. Those are better stored
/// than it.
bool is_decoded_from_bytes(const FlowOp& op, const Dataflow& flow) {
  const FlowOp* step = &op;
  for (int maps = 0; maps < kMostDecodingMaps && step->kind == OpKind::Map && size_of(step->dtype) > 1;
       ++maps) {
    const auto is_whole = [&](OpId operand) { return flow.elements(flow[operand]).is(flow.elements(op)); };
    if (std::ranges::count_if(step->operands, is_whole) != 1 || info(step->scalar).cost > 1) return false;
    step = &flow[*std::ranges::find_if(step->operands, is_whole)];
  }
  return step != &op && is_bytes(*step);
}

}  // namespace

std::optional<Reason> FusionRules::why_store(OpId id, std::span<const Use> uses,
                                             bool branches_off_gemm) const {
  const FlowOp& op = flow_[id];
  if (op.operands.empty()) return std::nullopt;  // A constant or an iota.
  if (forms_[id].is_quantized && op.kind == OpKind::Map && std::ranges::all_of(uses, &Use::feeds_gemm))
    return std::nullopt;
  const auto is_in_full_kernel = [&](const Use& use) { return is_full(groups_[use.group]); };
  if (std::ranges::any_of(uses, is_in_full_kernel) && !is_only_a_load(op, flow_)) return Reason::KernelFull;
  if (std::ranges::any_of(uses, [&](const Use& use) { return holds_many_terms(id, use); }))
    return Reason::HoldsManyTerms;
  // The GEMM multiplies the bytes themselves.
  if (is_widened_bytes(op, flow_) && std::ranges::all_of(uses, &Use::feeds_gemm)) return std::nullopt;
  if (const auto reason = why_not_feed_gemm(id, uses)) return reason;
  if (is_view(op.kind)) return std::nullopt;
  // Outside its bounds, a gather would check indices that nobody asked for, and might fail on them.
  const auto is_masked = [](const Use& use) { return !use.access.bounds.empty(); };
  if (op.kind == OpKind::Gather && std::ranges::any_of(uses, is_masked)) return Reason::CheckedIndex;
  if (inline_costs_[id].epilogue_of != kNoOp && !branches_off_gemm)
    return is_decoded_from_bytes(op, flow_) ? std::nullopt : why_not_once(id, uses);
  return is_cheaper_stored(id, uses) ? std::optional(Reason::CostlyToRecompute) : std::nullopt;
}

std::optional<Reason> FusionRules::why_not_fuse_into(OpId id, const Use& use) const {
  const Group& group = groups_[use.group];
  if (is_full(group)) return Reason::KernelFull;
  if (holds_many_terms(id, use)) return Reason::HoldsManyTerms;
  if (use.feeds_gemm || !group.covers({id, use.access})) return Reason::HeldByUser;
  if (inline_costs_[id].epilogue_of != kNoOp) return why_not_nest(id, use);
  const AxisSet axes = group.axes_of(use.access);
  // Each element must be stored once, by one task, so its loops have to be the outermost.
  const bool fits = group.parallel.within(axes) && group.order.allows(axes, use.context - axes);
  return fits ? std::nullopt : std::optional(Reason::LoopOrder);
}

/// Whether a running total should be stored here, so that the terms before it can be freed.
bool FusionRules::holds_many_terms(OpId id, const Use& use) const {
  const Group& group = groups_[use.group];
  if (!flow_[id].accumulates || group.accumulating_ops < kMostWaitingTerms) return false;
  const bool terms_outweigh_total = group.term_bytes >= flow_.bytes(flow_[id]) * kMostWaitingTerms;
  return terms_outweigh_total && group.term_bytes >= group.accumulating_ops * kLeastTermBytes;
}

/// A GEMM may fill an operand tile several times, so its prologue must be cheap and have no reduction.
std::optional<Reason> FusionRules::why_not_feed_gemm(OpId id, std::span<const Use> uses) const {
  const FlowOp& op = flow_[id];
  if (std::ranges::none_of(uses, &Use::feeds_gemm)) return std::nullopt;
  // These only move elements. Their operands are asked in their turn.
  if (op.kind == OpKind::View || op.kind == OpKind::Update) return std::nullopt;

  const InlineCost& estimate = inline_costs_[id];
  if (op.kind == OpKind::Reshape) {
    // Attention's heads, transposed and merged, have to be stored in some shape. In this one, the GEMM can
    // read them as a plain matrix.
    const auto merges = [](const ReshapeRun& run) { return run.from.size() > 1; };
    const bool merges_a_view =
        flow_.operand(op, 0).kind == OpKind::View && std::ranges::any_of(op.runs, merges);
    return estimate.epilogue_of != kNoOp && merges_a_view ? std::optional(Reason::OtherGemm) : std::nullopt;
  }
  // Stored, narrow values are rounded once and not for each block of columns, and may be read in place.
  if (is_narrowing(op, flow_)) return Reason::OtherGemm;
  const bool is_cheap = !estimate.has_reduction && estimate.cost <= kMostGemmPrologueCost;
  return is_cheap ? std::nullopt : std::optional(Reason::OtherGemm);
}

/// A reduction and its epilogue are inlined only if no element is then computed twice. So all the uses must
/// be in one kernel, and read different elements in the same loops, as `s[i, 0]` and `s[i, 1]` do.
std::optional<Reason> FusionRules::why_not_once(OpId id, std::span<const Use> uses) const {
  if (uses.front().group != uses.back().group) return Reason::ReductionUsedTwice;
  if (uses.size() > 1 && forms_[inline_costs_[id].epilogue_of].form == Form::Gemm)
    return Reason::ReductionUsedTwice;
  const Group& group = groups_[uses.front().group];
  for (auto use = uses.begin(); use != uses.end(); ++use) {
    const auto is_disjoint_in_same_loops = [&](const Use& other) {
      return group.are_disjoint(use->access, other.access) &&
             group.axes_of(use->access) == group.axes_of(other.access) && use->context == other.context;
    };
    if (!std::all_of(uses.begin(), use, is_disjoint_in_same_loops)) return Reason::ReductionUsedTwice;
    if (const auto reason = why_not_nest(id, *use)) return reason;
  }
  return std::nullopt;
}

/// Why the loops of the op's reduction cannot go inside those of its reader.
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

/// A GEMM brings its own loops, so the kernel so far must be purely elementwise over the GEMM's result.
std::optional<Reason> FusionRules::why_not_epilogue(const Use& use) const {
  const Group& group = groups_[use.group];
  const AxisSet all = group.indices.all_axes();
  const bool is_epilogue = !group.has_reduction && group.parallel == all && group.axes_of(use.access) == all;
  return is_epilogue ? std::nullopt : std::optional(Reason::GemmNeedsOwnLoops);
}

/// Whether the reader goes along the scanned dimension in order, by a loop that can be inside all its others.
bool FusionRules::can_scan(const FlowOp& scan, const Use& use) const {
  const Group& group = groups_[use.group];
  const IndexId index = use.access.indices[scan.dims.first()];
  const auto axis = group.indices.as_counter(index);
  if (!axis || group.indices.axes()[*axis].partial != kNoAxis) return false;
  const auto depends_on_axis = [&](IndexId other) { return group.indices[other].axes.has(*axis); };
  const AxisSet along = AxisSet::of(*axis);
  return std::ranges::count_if(use.access.indices, depends_on_axis) == 1 &&
         group.order.allows(group.axes_of(use.access) - along, along);
}

/// Nesting a reduction leaves only the axes of its results parallel. In `x - sum(x)` that is none, so a large
/// x would be left to one thread.
bool FusionRules::keeps_device_busy(const FlowOp& reduction, const Use& use) const {
  const Group& group = groups_[use.group];
  const AxisSet axes = group.axes_of(use.access);
  const AxisSet parallel = group.parallel & axes;
  if (parallel == axes && parallel == group.parallel) return true;  // No worse than on its own.
  const bool columns = reduces_columns(reduction, flow_, forms_);
  // In `x - mean(x, 0)`, the columns would be the outer loop, and a large x would be read in strips. That
  // does no harm if it has few rows, as in a softmax over 10 channels.
  if (columns && axes != use.context &&
      group.indices.volume(use.context) >= target_.costs.memory_bound_work &&
      group.indices.volume(use.context - axes) > kMostRowsInStrips)
    return false;
  const Size results = group.indices.volume(parallel);
  const auto is_parallel = [&](Size work) {
    return is_enough_tasks(results, work, columns, target_) || work <= target_.costs.serial_work;
  };
  return is_parallel(flow_.sizes().product(flow_.domain(reduction))) &&
         (parallel == group.parallel || is_parallel(group.indices.volume(use.context | group.parallel)));
}

/// Whether a kernel would compute one element many times: in overlapping windows, or as a broadcast operand
/// that cannot be hoisted out of the loops that repeat it.
bool FusionRules::is_repeated(OpId id, const Use& use) const {
  const Group& group = groups_[use.group];
  const AxisSet axes = group.axes_of(use.access);
  if (!group.is_injective(use.access) && flow_.elements(flow_[id]) < group.indices.volume(axes)) return true;
  const AxisSet others = use.context - axes;
  if (axes.empty() || others.empty()) return false;
  // A prologue's vector along K, such as a batch norm's scale, is needed again for each row.
  if (use.feeds_gemm) return !axes.meets(group.parallel) && others.size() > 1;
  // Axes are numbered from the outermost, so it can be hoisted if its own all come before the others.
  return axes.last() > others.first() || !group.order.allows(axes, others);
}

/// The cost model for elementwise work: recomputing it at each use, against storing it once and loading it.
bool FusionRules::is_cheaper_stored(OpId id, std::span<const Use> uses) const {
  const InlineCost& estimate = inline_costs_[id];
  const bool is_cheap = estimate.cost <= kMostRepeatedCost && !estimate.has_reduction;
  std::int64_t kernels = 0;
  std::int64_t copies = 0;  // How often each element is computed.
  for (auto use = uses.begin(), first_in_kernel = uses.begin(); use != uses.end(); ++use) {
    const Group& group = groups_[use->group];
    if (use->group != first_in_kernel->group) first_in_kernel = use;
    if (use == first_in_kernel) ++kernels;
    if (uses.size() > 1 && flow_[id].kind == OpKind::Update && is_border_only(*use, group)) continue;
    if (!is_cheap && is_repeated(id, *use)) return true;
    if (!group.are_disjoint(first_in_kernel->access, use->access)) ++copies;
  }

  // Inlined, each further copy repeats the arithmetic, and each further kernel reads the sources again.
  const std::int64_t reading_sources = kCostPerByteMoved * estimate.sources.size() * estimate.source_width;
  const std::int64_t recomputing = (copies - 1) * estimate.cost + (kernels - 1) * reading_sources;
  // Stored, one kernel writes it and the others read it. The writer reads it too if it wants other elements.
  const std::int64_t passes = copies > kernels ? kernels + 1 : kernels;
  const std::int64_t storing = cost_of_passes(passes, flow_[id].dtype) + copies;
  return recomputing > storing;
}

}  // namespace tarry::fusion
