#pragma once

#include <vector>

#include "graph/plan.h"

namespace tarry::fusion {

/// An op whose sizes are symbols.
struct FlowOp {
  OpKind kind;
  ScalarOp scalar;
  DType dtype;
  DimSet dims;
  std::vector<OpId> operands{};  ///< A call's include those of its bundles.
  std::vector<Size> shape{};

  // Of a view or an update. A strided input has `steps` too.
  std::array<std::int8_t, kMaxRank> along{};
  DimSet whole{};
  std::vector<Size> steps{};
  std::vector<Size> starts{};
  bool is_shifted = false;         ///< A view that is one of a stencil's.
  bool accumulates = false;        ///< It takes one more term into a long running total.
  std::vector<ReshapeRun> runs{};  ///< Of a reshape.
  const Routine* routine = nullptr;

  bool output = false;
  bool any_order = false;
  bool donated = false;
  /// The graph's op that this one is, or serves.
  OpId owner = kNoOp;
  /// If set, this is the first stage of a split reduction, and leaves a partial result for each part of that
  /// dimension.
  int split_dim = -1;

  int rank() const { return static_cast<int>(shape.size()); }
  /// Those whose size is not 1.
  DimSet moving_dims() const;
  int last_moving_dim() const { return moving_dims().empty() ? -1 : moving_dims().last(); }
  bool is_strided() const { return kind == OpKind::Input && !steps.empty(); }
};

/// A graph as the optimizer reads it. Two sizes are one symbol only where an op demands that they be equal.
class Dataflow {
 public:
  explicit Dataflow(const Graph& graph);

  const FlowOp& operator[](OpId id) const { return ops_[id]; }
  const FlowOp& operand(const FlowOp& op, int place) const { return ops_[op.operands[place]]; }
  /// The operand that an op mostly reads.
  OpId main_operand(const FlowOp& op) const;
  int size() const { return static_cast<int>(ops_.size()); }
  /// Operands first.
  const std::vector<OpId>& order() const { return order_; }
  SizeTable& sizes() const { return sizes_; }

  Size elements(const FlowOp& op) const { return sizes_.product(op.shape); }
  Size bytes(const FlowOp& op) const { return elements(op) * size_of(op.dtype); }
  /// The shape that a reduction, a scan or a scatter walks: its operands', broadcast together.
  std::vector<Size> domain(const FlowOp& op) const;

  /// Makes a reduction two: partial results over `parts` shares of `dim`, and then their reduction.
  void split(OpId id, int dim, Size parts);
  /// Lists the ops again, after splits.
  void reorder();

 private:
  mutable SizeTable sizes_;
  std::vector<FlowOp> ops_;
  std::vector<OpId> unsplit_order_;
  std::vector<OpId> order_;
};

}  // namespace tarry::fusion
