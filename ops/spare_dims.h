#pragma once

#include <functional>

#include "tarry/list.h"
#include "tarry/tensor.h"

// No tensor has more than `kMaxRank` dimensions, not even inside a composite. One that adds dimensions, as
// matmul adds K, checks that it has them to spare. If not, it merges dimensions that it treats alike, calls
// itself, and splits them again in the result. A reshape moves no data, and lower ranks never come here.

namespace tarry {

constexpr bool has_spare_dims(int rank, int count) { return rank + count <= kMaxRank; }

/// Runs `op` with one dimension fewer. The operands line up from their last dimension, and the first two of
/// the longest are a batch that broadcasts. Undefined operands are passed on.
///
///     [2, 3, m, k] and [3, k, n]  ->  op([6, m, k], [6, k, n]) = [6, m, n]  ->  [2, 3, m, n]
Tensor with_merged_batch(List<Tensor> operands, const std::function<Tensor(List<Tensor>)>& op);

/// Runs `op` on `x` as `[all before dim, dim, all after dim]`. It may change the size of the middle one.
///
///     [2, 3, n, 4, 5]  ->  op([6, n, 20]) = [6, m, 20]  ->  [2, 3, m, 4, 5]
Tensor with_merged_sides(const Tensor& x, int dim, const std::function<Tensor(const Tensor&)>& op);

}  // namespace tarry
