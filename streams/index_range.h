#pragma once

#include <span>

#include "graph/wide_integer.h"
#include "runtime/executor.h"
#include "streams/node.h"

// Interval arithmetic on integer tensors.

namespace tarry {

/// Bounds on the elements of a tensor.
struct IndexRange {
  Wide least;
  Wide greatest;
  /// Both are elements, and not merely bounds.
  bool is_attained = false;

  /// All that a dtype holds.
  static IndexRange of(DType dtype);
  static IndexRange of_constant(std::uint64_t bits, DType dtype);
  /// Of the elements of a computed tensor. The caller holds the lock of the executor's stream.
  static IndexRange of_elements(const Node& node, Executor& executor);
  /// Of an op's result. `keeps_every_element` is said of a view, and `terms` of a reduction.
  static IndexRange of_result(const Op& op, bool keeps_every_element, std::int64_t terms,
                              std::span<const IndexRange> operands);
};

}  // namespace tarry
