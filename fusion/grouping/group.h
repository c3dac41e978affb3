#pragma once

#include <map>
#include <vector>

#include "fusion/forms/forms.h"
#include "fusion/grouping/index.h"
#include "fusion/grouping/loop_order.h"

// A group is a kernel in the making: the elements of ops that it computes, as functions of its loop counters.
// It grows from a write towards the inputs. Computing an element asks for elements of the op's operands, and
// the grouping pass then decides whether those are computed here too, or loaded.
//
//   t = x.mT; s = sum(z, 1, keepdims=True); y = t / s
//   element      asks for
//   y[i, j]      t[i, j], s[i, 0]
//   t[i, j]      x[j, i]
//   s[i, 0]      z[i, k], for a new axis k. Now i must enclose j and k, and only i is parallel

namespace tarry::fusion {

/// The condition `0 <= index < limit`.
struct Bound {
  IndexId index;
  SizeId limit;
  friend auto operator<=>(const Bound&, const Bound&) = default;
};

/// An access function: an index for each dimension of a tensor, in terms of the kernel's loop counters.
struct Access {
  std::vector<IndexId> indices{};
  /// The access matters only where all of these hold, as a piece of a concat does. Elsewhere it may be out of
  /// range, so loads are masked.
  std::vector<Bound> bounds{};
  friend auto operator<=>(const Access&, const Access&) = default;
};

/// An op at an access, such as `x[j, i]`.
struct Element {
  OpId op;
  Access access;
  friend auto operator<=>(const Element&, const Element&) = default;
};

/// How the kernel computes an element. An element that has no computation is loaded.
struct Computation {
  std::vector<Element> operands{};
  AxisSet reduced{};            ///< The axes of a reduction or a scan.
  std::vector<Bound> region{};  ///< Where an update's value replaces its base, or a gather's index is valid.
};

/// `target = combine(target, value)`, once for each point of `axes`.
struct Write {
  Element target;
  Element value;
  AxisSet axes;
  ScalarOp combine = kAssign;
};

/// An index that is read from a tensor, and the gather or scatter that fails if it is out of range.
struct Lookup {
  Element indices;
  OpId user;
};

/// One kernel's computations and writes, and the constraints that they put on its loops. It makes no
/// decisions: callers ask `FusionRules` first.
class Group {
 public:
  Group(const Dataflow& flow, const std::vector<OpForm>& forms)
      : indices(flow.sizes()), term_bytes(flow.sizes().constant(0)), flow_(flow), forms_(forms) {}

  /// Starts the kernel's loop nest over `shape`, in the memory order of op `like`. Returns the access that
  /// visits each element once.
  Access add_parallel_axes(const std::vector<Size>& shape, OpId like);
  /// The same for a reshape, but over the shape of its source. The result is stored densely, so the divisions
  /// in its indices cancel in its offset.
  Access add_parallel_axes_of_source(const FlowOp& reshape);

  /// Computes an element in this kernel, for a reader that is inside the loops over `context`.
  const Computation& compute(const Element& element, AxisSet context);
  /// Makes this the kernel that writes an update or a scatter into its base. Returns the elements that it
  /// reads.
  std::vector<Element> write_in_place(OpId id);
  /// Makes the loops over `outer` enclose the rest of `context`, so that a reduction or a store can run once
  /// for each point of `outer`. No other axis stays parallel.
  void nest(AxisSet outer, AxisSet context);

  AxisSet axes_of(const Access& access) const;
  /// Whether different points of the access's axes always give different elements.
  bool is_injective(const Access& access) const;
  /// Whether it visits each element of the op exactly once, so that the kernel could store the op.
  bool covers(const Element& element) const;
  /// Whether two accesses have no element in common, as `x[2 * i]` and `x[2 * i + 1]` do not.
  bool are_disjoint(const Access& a, const Access& b) const;

  IndexTable indices;
  LoopOrder order;
  AxisSet parallel;  ///< As in `Program`.
  AxisSet serial;
  std::map<Element, Computation> computations;
  std::vector<Write> writes;
  std::vector<Lookup> lookups;
  bool has_reduction = false;
  bool has_gemm = false;
  /// How many terms of a running total it adds, and the bytes that wait in memory until it has run.
  int accumulating_ops = 0;
  Size term_bytes;
  /// If set, the group is this extern call and nothing else.
  OpId call = kNoOp;

 private:
  IndexId add_axes(Size size, const std::vector<Size>& factors, auto axis_for);
  // From an access to an op, to the access to its operand.
  Element broadcast(OpId operand, const Access& access);
  Access through_index_map(const FlowOp& op, const Access& access);

  Access through_reshape(const Access& access, const std::vector<Size>& shape,
                         const std::vector<Size>& other_shape, std::span<const ReshapeRun> runs,
                         bool is_of_panels = false);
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
