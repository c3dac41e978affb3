#pragma once

#include <span>
#include <vector>

#include "fusion/dataflow/dataflow.h"

// An accumulation is a long chain of ops that each take in one more term, as `total = total + term` does in a
// loop, or a stack. Done as one piece of work at its end, it would keep every term in memory until then.

namespace tarry::fusion {

/// Sets `accumulates`. Only terms that come of a kernel of their own count: the rest cost no memory.
void mark_accumulations(std::span<FlowOp> ops);

/// The ops, operands first. They are in the order recorded, but a term is taken in as soon as it is there,
/// even if the program made a list of all the terms first.
std::vector<OpId> order_for_accumulations(std::span<const FlowOp> ops);

}  // namespace tarry::fusion
