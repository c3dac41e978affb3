#pragma once

#include "tarry/tensor.h"

namespace tarry {

/// How the two dimensions of some windows lie along the one that they came from. Steps are positive.
struct Overlap {
  std::int64_t length;
  std::int64_t start;
  std::int64_t outer_step;
  std::int64_t inner_step;
};
/// Adds dimensions `dim` and `dim + 1` of `windows` back into one. It is all sums of shifted
/// copies, which fuse and run in parallel where a scatter would not.
Tensor overlap_add(const Tensor& windows, int dim, const Overlap& overlap);

}  // namespace tarry
