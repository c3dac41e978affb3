#pragma once

#include <cstdint>
#include <vector>

#include "fusion/forms/forms.h"
#include "fusion/tuning.h"
#include "graph/bit_set.h"

namespace tarry::fusion {

/// An estimate of what computing an op inside its reader would pull in: the op, and the ops behind it back to
/// values that are in memory anyway.
struct InlineCost {
  /// For one element, in additions. A load counts as one.
  int cost = 0;
  /// The tensors of the op's own size that it reads, by their ids modulo 64, and the widest of their
  /// elements.
  BitSet<std::uint64_t> sources;
  int source_width = 0;
  /// A reduction or product that gives it element for element. The op is then bound by that one's rules.
  OpId epilogue_of = kNoOp;
  bool has_reduction = false;
};

inline std::int64_t cost_of_passes(std::int64_t passes, DType dtype) {
  return passes * kCostPerByteMoved * size_of(dtype);
}

std::vector<InlineCost> estimate_inline_costs(const Dataflow& flow, const std::vector<OpForm>& forms);

}  // namespace tarry::fusion
