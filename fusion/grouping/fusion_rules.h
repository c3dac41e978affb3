#pragma once

#include <deque>
#include <optional>
#include <span>

#include "fusion/grouping/group.h"
#include "fusion/grouping/inline_cost.h"

namespace tarry::fusion {

/// A kernel's need for an op.
struct Use {
  int group;
  Access access;
  /// The loops round the place that needs it.
  AxisSet context;
  /// It goes into an operand tile of a GEMM.
  bool feeds_gemm = false;
};

/// When an op may be computed by the kernels that use it, and when that pays. Each refusal has its reason.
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

  /// Why the op should be stored, and not computed at each of its uses. They are in order of their groups.
  std::optional<Reason> why_store(OpId id, std::span<const Use> uses) const;

  /// Why a kernel that uses a stored op cannot be the one that stores it.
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
