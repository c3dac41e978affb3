#pragma once

#include <cstdint>
#include <vector>

#include "fusion/forms/forms.h"
#include "fusion/tuning.h"

// Estimates what it costs to inline each op into a reader. Grouping goes from the results back, so when it
// decides on an op it does not yet know which of the op's ancestors will be stored. This pass goes forwards
// first, and assumes that all are inlined but those that are in memory anyway: inputs, outputs, reductions
// and GEMMs.
//
//   op           cost                  sources   epilogue_of
//   a = x * y    2 loads + 1           x, y
//   h = a @ w                                    h
//   r = h + z    2 loads + 1           h, z      h

namespace tarry::fusion {

/// Some tensors in memory. Past `kMostTrackedSources` it keeps only the latest, so that planning stays
/// linear.
class SourceSet {
 public:
  SourceSet() = default;
  explicit SourceSet(OpId id) : latest_first_{id} {}

  int size() const { return static_cast<int>(latest_first_.size()); }
  bool meets(const SourceSet& other) const;
  SourceSet& operator|=(const SourceSet& other);

 private:
  std::vector<OpId> latest_first_;
};

struct InlineCost {
  /// The work for one element, in additions. A load counts as one.
  int cost = 0;
  /// The tensors in memory that it reads, apart from broadcast ones.
  SourceSet sources;
  /// The bytes in the widest of their elements.
  int source_width = 0;
  /// The reduction or GEMM that the op is, or is computed from element for element. Inlining the op inlines
  /// that too, so its rules apply.
  OpId epilogue_of = kNoOp;
  /// Whether a reduction or a GEMM is behind it at all, even one that is broadcast as floats.
  bool has_reduction = false;
};

/// What it costs to load or store an element `passes` times, in additions.
inline std::int64_t cost_of_passes(std::int64_t passes, DType dtype) {
  return passes * kCostPerByteMoved * size_of(dtype);
}

std::vector<InlineCost> estimate_inline_costs(const Dataflow& flow, const std::vector<OpForm>& forms);

}  // namespace tarry::fusion
