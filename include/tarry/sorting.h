#pragma once

#include "tarry/tensor.h"

// Sorts are stable in both directions. NaN counts as the largest value, and the two zeros as equal.

namespace tarry {

TARRY_API Tensor sort(const Tensor& x, int axis = -1, bool descending = false, CallSite site = CallSite());
TARRY_API Tensor argsort(const Tensor& x, int axis = -1, bool descending = false, CallSite site = CallSite());

struct TopK {
  Tensor values;
  Tensor indices;
};
/// The first `k` of a descending sort, or with `largest` off of an ascending one, without sorting the rest.
TARRY_API TopK topk(const Tensor& x, std::int64_t k, int axis = -1, bool largest = true,
                    CallSite site = CallSite());

enum class Side : std::uint8_t { Left, Right };
/// Where each of `values` would go in an ascending vector, or in one that the indices `sorter` put in order.
TARRY_API Tensor searchsorted(const Tensor& sorted, const Tensor& values, Side side = Side::Left,
                              const Tensor& sorter = {}, CallSite site = CallSite());

/// The distinct elements in ascending order. Each NaN is distinct.
struct Unique {
  Tensor values;
  Tensor indices;          ///< Where each first occurs, in row-major order.
  Tensor inverse_indices;  ///< For each element, its place in `values`.
  Tensor counts;
};
/// Reads back the number of values. A field that is never read is never computed, so this serves as
/// `unique_inverse` too.
TARRY_API Unique unique_all(const Tensor& x, CallSite site = CallSite());

/// Some of the same, which is quicker.
TARRY_API Tensor unique_values(const Tensor& x, CallSite site = CallSite());
struct UniqueCounts {
  Tensor values;
  Tensor counts;
};
TARRY_API UniqueCounts unique_counts(const Tensor& x, CallSite site = CallSite());

}  // namespace tarry
