#pragma once

#include <span>
#include <vector>

#include "fusion/dataflow/dataflow.h"

// Finds long accumulations, and moves each addition up to its term. An accumulation is a chain of elementwise
// ops that each take in one more term, as `total = total + term` does in a loop, or a stack does. Fused into
// one kernel at the end, it would keep every term in memory until then. Only terms that need a kernel of
// their own count, since the others take no memory.
//
//   terms = [x @ w for x in eight_matrices]; total = terms[0] + terms[1] + ... + terms[7]
//   before   t0  t1  t2  ...  t7  s1 = t0 + t1  s2 = s1 + t2  ...  s7 = s6 + t7
//   after    t0  t1  s1 = t0 + t1  t2  s2 = s1 + t2  ...  t7  s7 = s6 + t7
//
// Grouping then stores the total every few terms (`Reason::HoldsManyTerms`), which frees them.

namespace tarry::fusion {

/// Sets `accumulates` on the additions of each long chain, and returns the ops in their new topological
/// order. All others keep the order in which they were recorded.
std::vector<OpId> hoist_accumulations(std::span<FlowOp> ops);

}  // namespace tarry::fusion
