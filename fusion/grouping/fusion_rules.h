#pragma once

#include <deque>
#include <optional>
#include <span>

#include "fusion/grouping/group.h"
#include "fusion/grouping/inline_cost.h"

// The fusion policy: when an op may be inlined into the kernels that use it, and when that pays. A rule
// answers with the `Reason` that reports show, or with nothing if it has no objection. Three ideas account
// for most:
//
// - Elementwise work is recomputed at each use, if that costs less than a trip through memory.
// - A reduction or a GEMM is computed once, since two copies could round differently.
// - A kernel has one GEMM at most, with cheap elementwise work before it and elementwise work after it.
//
//   op                 its uses                               answer
//   x + 1              two kernels                            inline it in both
//   exp(sin(b))        added to each row of a matrix          CostlyToRecompute
//   sum(x, 1)          two kernels                            ReductionUsedTwice
//   softmax(x)         an operand of a GEMM                   OtherGemm

namespace tarry::fusion {

/// One place where a kernel reads an op.
struct Use {
  int group;
  Access access;
  /// The axes of the loops that enclose the reader.
  AxisSet context;
  /// The reader is in a GEMM's prologue, which fills an operand tile.
  bool feeds_gemm = false;
};

class FusionRules {
 public:
  FusionRules(const Dataflow& flow, const std::vector<OpForm>& forms, const Target& target,
              const std::deque<Group>& groups)
      : flow_(flow),
        forms_(forms),
        target_(target),
        groups_(groups),
        inline_costs_(estimate_inline_costs(flow, forms)) {}

  const InlineCost& inline_cost(OpId id) const { return inline_costs_[id]; }

  /// Why the op should be stored, and not inlined at each of its uses. `uses` are sorted by group.
  /// `branches_off_gemm` says that the op is computed from a GEMM's result which has another reader too.
  std::optional<Reason> why_store(OpId id, std::span<const Use> uses, bool branches_off_gemm) const;

  /// For an op that must be stored: why the kernel of `use` cannot compute and store it along the way.
  std::optional<Reason> why_not_fuse_into(OpId id, const Use& use) const;

 private:
  bool holds_many_terms(OpId id, const Use& use) const;
  std::optional<Reason> why_not_feed_gemm(OpId id, std::span<const Use> uses) const;
  std::optional<Reason> why_not_once(OpId id, std::span<const Use> uses) const;
  std::optional<Reason> why_not_nest(OpId id, const Use& use) const;
  std::optional<Reason> why_not_epilogue(const Use& use) const;
  bool can_scan(const FlowOp& scan, const Use& use) const;
  bool keeps_device_busy(const FlowOp& reduction, const Use& use) const;
  bool is_repeated(OpId id, const Use& use) const;
  bool is_cheaper_stored(OpId id, std::span<const Use> uses) const;

  const Dataflow& flow_;
  const std::vector<OpForm>& forms_;
  const Target& target_;
  const std::deque<Group>& groups_;
  const std::vector<InlineCost> inline_costs_;
};

}  // namespace tarry::fusion
