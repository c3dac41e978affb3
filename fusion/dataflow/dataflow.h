#pragma once

#include <vector>

#include "graph/plan.h"

// The first pass, and the form of the graph that all the others read. It replaces sizes with symbols, so that
// one plan serves many shapes. It also marks two patterns that later passes treat specially: stencils, whose
// offsets it compiles in, and long accumulations (accumulations.h).
//
//   t = exp(x); y = t[1:] - t[:-1]
//   before   t[100]   a = t[1 + i], 99 long   b = t[0 + i], 99 long   y = a - b
//   after    t[n]     a = t[1 + i], m long    b = t[0 + i], m long    y = a - b
//   guards   the offsets are 1 and 0, n < 2 * m, and n - m <= 8

namespace tarry::fusion {

/// An op whose sizes are symbols.
struct FlowOp {
  OpKind kind;
  ScalarOp scalar;
  DType dtype;
  DimSet dims;
  std::vector<OpId> operands{};
  std::vector<Size> shape{};

  // The `IndexMap` of a view or an update. A strided input keeps its strides in `steps`.
  std::array<std::int8_t, kMaxRank> along{};
  DimSet whole{};
  std::vector<Size> steps{};
  std::vector<Size> starts{};
  bool is_shifted = false;         ///< A view that is one tap of a stencil. Its `starts` are constants.
  bool accumulates = false;        ///< It adds one more term to a long running total.
  std::vector<ReshapeRun> runs{};  ///< Of a reshape.
  std::shared_ptr<const ExternCall> call{};

  bool output = false;
  bool any_order = false;
  bool donated = false;
  bool shared_bytes = false;
  /// The graph's op that this one stands for. Both halves of a split-K reduction have one owner.
  OpId owner = kNoOp;
  /// If set, this is the first half of a split-K reduction. It has one partial result for each index of this
  /// dimension.
  int split_dim = -1;
  int bits_parameter = -1;  ///< Of a constant: where its `short_bits` are among the parameters.

  int rank() const { return static_cast<int>(shape.size()); }
  /// The dimensions whose size is not 1, and which therefore need a loop.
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
  /// The operand that decides an op's memory traffic: the one that is broadcast along the fewest dimensions.
  /// If a contraction's two tie, it is the larger.
  OpId main_operand(const FlowOp& op) const;
  int size() const { return static_cast<int>(ops_.size()); }
  /// The ops in topological order.
  const std::vector<OpId>& order() const { return order_; }
  SizeTable& sizes() const { return sizes_; }

  Size elements(const FlowOp& op) const { return sizes_.product(op.shape); }
  /// A constant's bits or `kNotShort`, as a size so that the plan can guard on it.
  Size short_bits(OpId constant) const { return sizes_.parameter(ops_[constant].bits_parameter); }
  Size bytes(const FlowOp& op) const { return elements(op) * size_of(op.dtype); }
  /// The iteration domain of a reduction, a scan or a scatter: its operands' shapes, broadcast together. A
  /// row sum of an m x n matrix has the shape (m, 1) and the domain (m, n).
  std::vector<Size> domain(const FlowOp& op) const;

  /// Split-K: appends an op that reduces `dim` to `parts` partial results, and makes op `id` reduce those.
  void split(OpId id, int dim, Size parts);
  /// Brings `order` up to date after calls of `split`.
  void reorder();

 private:
  mutable SizeTable sizes_;
  std::vector<FlowOp> ops_;
  std::vector<OpId> unsplit_order_;
  std::vector<OpId> order_;
};

}  // namespace tarry::fusion
