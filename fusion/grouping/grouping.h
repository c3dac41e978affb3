#pragma once

#include <deque>
#include <vector>

#include "fusion/grouping/group.h"

// Fusion proper: puts the ops into kernels. It goes from the outputs back, so that every use of an op is
// known when its turn comes. The op is inlined at each use, unless a rule objects (fusion_rules.h) or it is
// an output. Then it is stored, by the first of these that can do so:
//
//   1. the first kernel that reads it, along the way;
//   2. a kernel that computes its only operand anyway;
//   3. a kernel of the same shape that reads the same tensors (sibling fusion);
//   4. a new kernel.
//
//   before   e = exp(x)   s = sum(e, 1)   p = e / s   y = p @ w   z = relu(y)
//   after    group 1: computes e, s and p, and stores p      boundary at p: OtherGemm
//            group 0: loads p, computes y and z, and stores z

namespace tarry::fusion {

struct Grouping {
  /// In reverse order of running: a group with a higher index runs earlier.
  std::deque<Group> groups;
  /// Each value that goes through memory from one kernel to another, and why.
  std::vector<Boundary> boundaries;
};

/// Without `fuse`, each op but a view or a constant gets a kernel of its own.
Grouping group_ops(const Dataflow& flow, const std::vector<OpForm>& forms, const Target& target, bool fuse);

}  // namespace tarry::fusion
