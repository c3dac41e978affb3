#pragma once

#include <span>
#include <vector>

#include "inspect/elements.h"
#include "streams/executable.h"

namespace tarry::inspect {

/// Keeps a flush's inputs as they were before it ran, so that its ops, and more, can be run again beside it.
/// It works under the flush's lock, and so on graphs and not on tensors.
class Rerun {
 public:
  explicit Rerun(const Flush& flush);

  /// A call with an effect must not run again, so this keeps the results of a step that has just run one.
  void keep_effects(const Flush& flush, int step);

  const GraphOp& operator[](OpId id) const { return graph_.ops[id]; }
  /// Appends an op, for `values` to compute.
  OpId add(const GraphOp& op);

  /// Runs the ops that these need. Throws if that fails. `kept` may carry the plan from one call to the next
  /// that wants the same of the same structure.
  std::vector<Elements> values(std::span<const OpId> wanted, bool fuse,
                               std::unique_ptr<Executable>* kept = nullptr) const;

 private:
  void keep_copy(OpId id, const Frame::Slot& given);

  Graph graph_;
  Executor& executor_;
  std::vector<Frame::Slot> slots_;  ///< Of the inputs, and of the results of effects.
};

/// What a frame has stored for an op.
Elements stored_value(const GraphOp& op, const Frame::Slot& slot, Executor& executor);

}  // namespace tarry::inspect
