#pragma once

#include <functional>

#include "streams/node.h"
#include "streams/record.h"
#include "tarry/memory.h"

// Memory that someone else can write. Ops run later than they are recorded, so such a write could reach back
// into ops that came before it.
//
// Whoever lends memory to Tarry has asked for that, and gets copies at once when they ask for them. Whoever
// takes an export has not, so no pending op ever reads memory that has a writable export: the export is a
// copy if one does, and an op that is recorded during the export reads a snapshot.

namespace tarry {

inline bool is_exposed(const Node& node) {
  return node.exposure.load(std::memory_order_relaxed) != Node::Exposure::None;
}

Sharing sharing_of(const Node& node);

/// Kernels and callers count on a bool being 0 or 1, and a stranger may write any byte.
bool may_hold_odd_bools(const Node& node);

/// Records an op of which some operand `is_exposed`. `append` puts it on the queue, with the operands given.
Tensor record_exposed(const Op& op, Operands operands, const std::function<Tensor(const Operands&)>& append);

/// The same for the dense operands of an extern call, which it replaces where it must. Gives the results'
/// exposure.
Node::Exposure shield_operands(std::span<Tensor> operands, const CallSite& site);

/// A dense copy that has been computed on return. It has the tensor's gradient.
Tensor copy_now(const Tensor& tensor, const CallSite& site);

}  // namespace tarry
