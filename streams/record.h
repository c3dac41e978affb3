#pragma once

#include <array>

#include "graph/op.h"
#include "tarry/tensor.h"

// How `ops/` puts primitives on the current stream. The caller has checked shapes, dtypes and axes.
// An op whose result is empty is not recorded: its result is born computed. An op with an empty operand and
// a result that is not empty, such as a sum of nothing, is the caller's to replace.

namespace tarry {

/// The first `op.arity` count. In a map, at most one may be null, and then stands for `op.immediate`.
using Operands = std::array<const Tensor*, kMaxOperands>;

/// Records an op on its operands' device. Throws if they are on different devices, or undefined.
Tensor record(const Op& op, const Operands& operands);

/// Records a view or an update. `map` has an entry for each dimension of the view, or of the update's value,
/// and zeros after them. A dimension of size 1 has step 1, and a broadcast one step 0, so that equal views
/// share a plan.
Tensor record(const Op& op, const Operands& operands, const IndexMap& map);

/// Records a constant or an iota.
Tensor record(const Op& op, Device device);

/// Whether a view of `node` can be made from its memory, with no op. It cannot while a captured function or a
/// `ViewTracker` must see where the view comes from.
bool can_view_in_memory(const Node& node);

/// Records a copy, which will be dense and have memory of its own.
Tensor record_copy(const Tensor& tensor, const CallSite& site);

/// `tensor` itself if it will be dense once computed, and else a recorded copy.
Tensor record_dense(const Tensor& tensor, const CallSite& site);

}  // namespace tarry
