#pragma once

#include <map>
#include <vector>

#include "fusion/forms/forms.h"
#include "fusion/grouping/index.h"
#include "fusion/grouping/loop_order.h"

namespace tarry::fusion {

/// The condition `0 <= index < limit`.
struct Bound {
  IndexId index;
  SizeId limit;
  friend auto operator<=>(const Bound&, const Bound&) = default;
};

/// Which element of a tensor a kernel wants, at each step of its loops.
struct Access {
  std::vector<IndexId> indices{};
  /// Where one of these fails, the element may not exist, and its value is thrown away.
  std::vector<Bound> bounds{};
  friend auto operator<=>(const Access&, const Access&) = default;
};

struct Element {
  OpId op;
  Access access;
  friend auto operator<=>(const Element&, const Element&) = default;
};

/// An element that the kernel computes. Any other that it needs, it loads.
struct Computation {
  std::vector<Element> operands{};
  AxisSet reduced{};
  std::vector<Bound> region{};  ///< Of an update: where its value replaces its base.
};

struct Write {
  Element target;
  Element value;
  AxisSet axes;
  ScalarOp combine = kAssign;
};

/// An element of a tensor of indices, and the op that is at fault if it is out of range.
struct Lookup {
  Element indices;
  OpId user;
};

/// The ops of one kernel, each with the elements of it that are wanted. It grows from its writes towards its
/// inputs, and keeps what its loops must then look like.
class Group {
 public:
  Group(const Dataflow& flow, const std::vector<OpForm>& forms)
      : indices(flow.sizes()), term_bytes(flow.sizes().constant(0)), flow_(flow), forms_(forms) {}

  /// New parallel axes over a shape like an op's, and the access that they walk.
  Access add_parallel_axes(const std::vector<Size>& shape, OpId like);
  /// The same, for a reshape whose loops are those of its source. It is stored densely, so nothing is
  /// divided.
  Access add_parallel_axes_of_source(const FlowOp& reshape);

  /// Computes an element here, inside loops over `context`.
  const Computation& compute(const Element& element, AxisSet context);
  /// Makes this the kernel that writes an update or a scatter into its base, and tells what that reads.
  std::vector<Element> write_in_place(OpId id);
  /// Makes the loops over `outer` enclose the rest of `context`, so that something can be done once for each
  /// of their steps.
  void nest(AxisSet outer, AxisSet context);

  AxisSet axes_of(const Access& access) const;
  /// Whether the access never comes to one element twice.
  bool is_injective(const Access& access) const;
  /// Whether it comes to each element exactly once.
  bool covers(const Element& element) const;
  /// Whether two accesses never come to the same element.
  bool are_disjoint(const Access& a, const Access& b) const;

  IndexTable indices;
  LoopOrder order;
  AxisSet parallel;
  AxisSet serial;
  std::map<Element, Computation> computations;
  std::vector<Write> writes;
  std::vector<Lookup> lookups;
  bool has_reduction = false;
  bool has_gemm = false;
  /// Its ops that accumulate, and the bytes that other kernels store for them and that die here.
  int accumulating_ops = 0;
  Size term_bytes;
  /// Set if the group is only this call.
  OpId call = kNoOp;

 private:
  IndexId add_axes(Size size, const std::vector<Size>& factors, auto axis_for);
  Element broadcast(OpId operand, const Access& access);
  Access through_index_map(const FlowOp& op, const Access& access);
  /// The same element of a tensor in another shape, which is the `from` of the runs.
  Access through_reshape(const Access& access, const std::vector<Size>& shape,
                         const std::vector<Size>& other_shape, std::span<const ReshapeRun> runs);
  Access through_lookup(OpId id, const Element& position, Access access);
  Computation select(const FlowOp& op, const Access& access);
  Computation unroll(const FlowOp& op, const Access& access);
  Computation reduction(OpId id, Access access, AxisSet context);
  Computation scan(const FlowOp& op, const Access& access, AxisSet context);
  AxisId reduction_axis(IndexTable::LoopAxis wanted, AxisSet outer, AxisSet taken);
  IndexId zero() { return indices.constant(flow_.sizes().constant(0)); }

  const Dataflow& flow_;
  const std::vector<OpForm>& forms_;
};

}  // namespace tarry::fusion
