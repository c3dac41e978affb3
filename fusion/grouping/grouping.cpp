#include "fusion/grouping/grouping.h"

#include <algorithm>
#include <ranges>

#include "fusion/forms/depthwise_forms.h"
#include "fusion/forms/known_extents.h"
#include "fusion/grouping/fusion_rules.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

class Grouper {
 public:
  Grouper(const Dataflow& flow, const std::vector<OpForm>& forms, const Target& target, bool fuse)
      : flow_(flow),
        forms_(forms),
        fuse_(fuse),
        rules_(flow, forms, target, groups_),
        needs_(flow.size()),
        has_maximum_(flow.size()) {
    for (const OpId id : flow.order()) {
      if (flow[id].kind == OpKind::Reduce && flow[id].scalar == ScalarOp::Maximum)
        has_maximum_[flow[id].operands[0]] = true;
    }
  }

  Grouping run() {
    for (const OpId id : flow_.order() | std::views::reverse) {
      if (flow_[id].kind != OpKind::Input) place(id);
    }
    std::ranges::reverse(boundaries_);
    return {std::move(groups_), std::move(boundaries_)};
  }

 private:
  /// What an op's readers want of it.
  struct Needs {
    std::vector<Use> uses;
    /// Set if it must be in memory before group `before` runs.
    std::optional<Reason> in_memory;
    int before = -1;
    /// A depthwise convolution reads it in place, so it is stored. Or it pads that image, and so is not.
    bool is_image = false;
    bool pads_image = false;
  };

  void place(OpId id) {
    const std::vector<Use> uses = merged(std::move(needs_[id].uses));
    if (depthwise_channels(flow_[id], forms_[id], flow_) >= 0) {
      const DepthwiseImage image = depthwise_image(flow_[id], flow_);
      needs_[image.op].is_image = true;
      if (image.padding != kNoOp) needs_[image.padding].pads_image = true;
    }
    std::optional<Reason> reason = why_always_stored(id);
    if (!reason && !flow_[id].output) {
      const bool is_free = uses.empty() || (needs_[id].pads_image && uses.size() == 1);
      reason = is_free ? std::nullopt : rules_.why_store(id, uses, branches_off_gemm(id));
      if (!reason) {
        for (const Use& use : uses) compute(id, use);
        return;
      }
    }
    place_stored(id, uses, reason);
  }

  /// Whether an op reads a GEMM only through values that have another reader. Those are what to store, if
  /// anything is: for `x * rsqrt(mean(x * x))`, storing `x * x` as well would gain nothing.
  bool branches_off_gemm(OpId id) const {
    const OpId behind = rules_.inline_cost(id).epilogue_of;
    if (behind == kNoOp || behind == id || forms_[behind].form != Form::Gemm) return false;
    return std::ranges::all_of(flow_[id].operands, [&](OpId operand) {
      return rules_.inline_cost(operand).epilogue_of == kNoOp || !needs_[operand].uses.empty();
    });
  }

  /// Finds the kernel that stores an op. An output needs no `reason` to be stored.
  void place_stored(OpId id, const std::vector<Use>& uses, std::optional<Reason> reason) {
    const int first_reader = std::max(needs_[id].before, uses.empty() ? -1 : uses.back().group);
    bool fused_into_consumer = false;
    if (first_reader_may_store(id, uses)) {
      const auto refusal = rules_.why_not_fuse_into(id, uses.back());
      fused_into_consumer = !refusal;
      if (!reason) reason = refusal;
    }
    if (fused_into_consumer) {
      store(id, uses.back());
    } else if (!fuse_with_operand(id, first_reader) && !fuse_with_sibling(id, first_reader)) {
      start_group(id);
    }

    const bool is_loaded = uses.size() > (fused_into_consumer ? 1 : 0);
    if (is_loaded && !flow_[id].output) {
      // It stays in memory until its last reader has run.
      Group& last_reader = groups_[uses.front().group];
      if (last_reader.accumulating_ops > 0)
        last_reader.term_bytes = last_reader.term_bytes + flow_.bytes(flow_[id]);
    }
    if (is_loaded || needs_[id].in_memory)
      boundaries_.push_back({flow_[id].owner, reason.value_or(Reason::HeldByUser)});
  }

  /// Of an op's readers, only the first to run can store it for the others. It must have just one use of the
  /// op, since a second would load elements that are not stored yet.
  bool first_reader_may_store(OpId id, const std::vector<Use>& uses) const {
    if (uses.empty() || !can_share_kernel(id) || flow_[id].split_dim >= 0) return false;
    const int first = uses.back().group;
    return first > needs_[id].before && std::ranges::count(uses, first, &Use::group) == 1 &&
           (rules_.inline_cost(id).epilogue_of != kNoOp || !computes_scores(groups_[first]));
  }

  /// Whether a kernel looks like the first GEMM of attention. If it also stored a bias that later layers
  /// share, it could not be tile-fused.
  bool computes_scores(const Group& group) const {
    const OpId root = group.writes.front().target.op;
    const OpId behind = rules_.inline_cost(root).epilogue_of;
    return has_maximum_[root] && behind != kNoOp && forms_[behind].form == Form::Gemm;
  }

  /// Sorts the uses by group, and merges those of one group that have the same access.
  static std::vector<Use> merged(std::vector<Use> uses) {
    std::ranges::sort(uses, {}, [](const Use& use) { return std::tie(use.group, use.access); });
    std::vector<Use> distinct;
    for (Use& use : uses) {
      if (distinct.empty() || distinct.back().group != use.group || distinct.back().access != use.access) {
        distinct.push_back(std::move(use));
      } else {
        distinct.back().context |= use.context;
        distinct.back().feeds_gemm |= use.feeds_gemm;
      }
    }
    return distinct;
  }

  std::optional<Reason> why_always_stored(OpId id) const {
    if (flow_[id].split_dim >= 0) return Reason::SplitReduction;
    if (!fuse_ && forms_[id].form != Form::Free) return Reason::FusionOff;
    if (is_extern(flow_[id].kind)) return Reason::OpaqueCall;
    if (forms_[id].form == Form::InPlace) return Reason::WrittenInPlace;
    return needs_[id].is_image && !needs_[id].in_memory ? Reason::OtherGemm : needs_[id].in_memory;
  }

  bool can_share_kernel(OpId id) const {
    return fuse_ && forms_[id].form != Form::InPlace && forms_[id].form != Form::Memory;
  }

  /// Inlines the op at one use, which makes uses of its operands.
  void compute(OpId id, const Use& use) {
    Group& group = groups_[use.group];
    const Computation& computation = group.compute({id, use.access}, use.context);
    if (flow_[id].accumulates) ++group.accumulating_ops;
    const AxisSet context =
        forms_[id].has_accumulator() ? group.axes_of(use.access) | computation.reduced : use.context;
    const bool feeds_gemm = use.feeds_gemm || forms_[id].form == Form::Gemm;
    for (const Element& operand : computation.operands) {
      needs_[operand.op].uses.push_back({use.group, operand.access, context, feeds_gemm});
    }
  }

  void store(OpId id, const Use& use) {
    Group& group = groups_[use.group];
    const AxisSet axes = group.axes_of(use.access);
    group.nest(axes, use.context);
    group.writes.push_back({{id, use.access}, {id, use.access}, axes});
    compute(id, use);
  }

  /// Stores a unary map, such as a cast, in a kernel that uses its operand anyway and runs before
  /// `first_reader`.
  bool fuse_with_operand(OpId id, int first_reader) {
    if (!fuse_ || flow_[id].kind != OpKind::Map || flow_[id].operands.size() != 1) return false;
    const std::vector<Use>& uses = needs_[flow_[id].operands[0]].uses;
    const auto found = std::ranges::find_if(
        uses, [&](const Use& use) { return use.group > first_reader && !rules_.why_not_fuse_into(id, use); });
    if (found == uses.end()) return false;
    store(id, Use(*found));  // A copy, since storing adds to the list.
    return true;
  }

  /// Sibling fusion: stores the op in a kernel that writes the same shape from the same tensors, which are
  /// then read once. `sum(x, 1)` and `max(x, 1)` become one kernel this way.
  bool fuse_with_sibling(OpId id, int first_reader) {
    const InlineCost& estimate = rules_.inline_cost(id);
    if (!can_share_kernel(id) ||
        (estimate.epilogue_of != kNoOp && forms_[estimate.epilogue_of].form == Form::Gemm))
      return false;
    const int newest = static_cast<int>(groups_.size()) - 1;
    for (int index = newest; index > std::max(first_reader, newest - kSiblingWindow); --index) {
      const Group& group = groups_[index];
      if (group.call != kNoOp || group.has_gemm) continue;
      const Element& root = group.writes.front().target;
      const bool has_same_loops =
          can_share_kernel(root.op) && flow_[root.op].split_dim == flow_[id].split_dim &&
          std::ranges::equal(flow_[root.op].shape, flow_[id].shape, {}, &Size::id, &Size::id);
      if (!has_same_loops || !sources_read(root.op).meets(sources_read(id))) continue;
      const Use use{index, root.access, group.writes.front().axes};
      if (rules_.why_not_fuse_into(id, use)) continue;
      store(id, use);
      return true;
    }
    return false;
  }

  /// The tensors that a kernel for this op would read, including those behind its reduction.
  SourceSet sources_read(OpId id) const {
    const InlineCost& estimate = rules_.inline_cost(id);
    SourceSet sources = estimate.sources;
    if (estimate.epilogue_of == kNoOp) return sources;
    sources |= rules_.inline_cost(estimate.epilogue_of).sources;
    // Look through split-K: two reductions can share a kernel for their partials only if their totals share
    // one.
    const OpId partials = flow_[estimate.epilogue_of].operands.front();
    if (flow_[partials].split_dim >= 0) sources |= rules_.inline_cost(partials).sources;
    return sources;
  }

  void start_group(OpId id) {
    const FlowOp& op = flow_[id];
    if (op.kind == OpKind::Result) return;  // The group of its call stores it.
    const int index = static_cast<int>(groups_.size());
    Group& group = groups_.emplace_back(flow_, forms_);
    if (op.kind == OpKind::Call) {
      group.call = id;
      for (const OpId operand : op.operands) need_in_memory(operand, Reason::OpaqueCall, index);
    } else if (forms_[id].form == Form::InPlace) {
      need_in_memory(op.operands[0], Reason::WrittenInPlace, index);
      for (const Element& read : group.write_in_place(id)) {
        needs_[read.op].uses.push_back({index, read.access, group.writes.front().axes});
        if (reads(read.op, op.operands[0])) need_in_memory(read.op, Reason::ReadsItsTarget, index);
      }
    } else {
      for (const Access& access : root_accesses(id, group)) store(id, {index, access, group.axes_of(access)});
    }
  }

  /// Gives a new kernel its loops, and returns the accesses at which it stores the op. That is usually one.
  /// If the last dimension is unrolled, there is one for each of its indices.
  std::vector<Access> root_accesses(OpId id, Group& group) const {
    const auto splits_and_merges = [](const ReshapeRun& run) {
      return run.from.size() > 1 && run.to.size() > 1;
    };
    if (std::ranges::any_of(flow_[id].runs, splits_and_merges))
      return {group.add_parallel_axes_of_source(flow_[id])};
    std::vector<Size> shape = flow_[id].shape;
    if (!unrolls_last_dim(id)) return {group.add_parallel_axes(shape, id)};
    std::vector<Access> accesses(shape.back().specialize());
    shape.back() = flow_.sizes().constant(1);
    Access access = group.add_parallel_axes(shape, id);
    for (int step = 0; step < std::ssize(accesses); ++step) {
      access.indices.back() = group.indices.constant(flow_.sizes().constant(step));
      accesses[step] = access;
    }
    return accesses;
  }

  /// Whether the op is a reduction, or its epilogue, with a tiny last dimension, such as the x, y and z of a
  /// sum of forces. Unrolled, the three share one reduction loop, and compute each distance once.
  bool unrolls_last_dim(OpId id) const {
    const FlowOp& op = flow_[id];
    const OpId behind = rules_.inline_cost(id).epilogue_of;
    if (!fuse_ || behind == kNoOp || op.rank() == 0 || op.shape.back().is(1)) return false;
    const FlowOp& reduction = flow_[behind];
    if (reduction.kind != OpKind::Reduce) return false;
    const bool keeps_last_dim =
        reduction.shape.back().is(op.shape.back()) && !reduction.dims.has(reduction.rank() - 1);
    return keeps_last_dim &&
           is_worth_unrolling(op.shape.back(), flow_.sizes().product(flow_.domain(reduction)));
  }

  void need_in_memory(OpId id, Reason reason, int before) {
    needs_[id].in_memory = reason;
    needs_[id].before = before;
  }

  /// Whether computing `id` may read `target`, as the value in `x[1:] = x[:-1]` does. The search is bounded.
  /// A read that it misses is still safe, since the memory plan then copies the target.
  bool reads(OpId id, OpId target) const {
    std::vector<OpId> seen{id};
    for (std::size_t next = 0; next < std::min(seen.size(), kAliasSearchLimit); ++next) {
      const Form form = forms_[seen[next]].form;
      if (form == Form::InPlace || form == Form::Memory) continue;
      for (const OpId operand : flow_[seen[next]].operands) {
        if (operand == target) return true;
        if (flow_[operand].owner > target && std::ranges::find(seen, operand) == seen.end())
          seen.push_back(operand);
      }
    }
    return false;
  }

  const Dataflow& flow_;
  const std::vector<OpForm>& forms_;
  const bool fuse_;
  std::deque<Group> groups_;
  FusionRules rules_;
  std::vector<Needs> needs_;
  std::vector<bool> has_maximum_;  ///< By op: whether some reduction takes its maximum.
  std::vector<Boundary> boundaries_;
};

}  // namespace

Grouping group_ops(const Dataflow& flow, const std::vector<OpForm>& forms, const Target& target, bool fuse) {
  return Grouper(flow, forms, target, fuse).run();
}

}  // namespace tarry::fusion
