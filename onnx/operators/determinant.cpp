// Det, by Gaussian elimination with partial pivoting, on the whole batch at once.

#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "tarry/indexing.h"

namespace tarry::onnx {
namespace {

/// Each row records a step, so a small file must not be able to ask for millions.
constexpr std::int64_t kMostRows = 1 << 14;

Tensor after_first(const Tensor& x, int dim) { return range_of(x, dim, 1, x.shape(dim) - 1); }

Outputs det(Invocation& node) {
  const Tensor x = node.tensor(0);
  require_float(x.dtype());
  require_min_rank(x, 2);
  const std::int64_t size = x.shape(-1);
  if (x.shape(-2) != size) reject(ErrorKind::Value, "the matrices of shape {} are not square", x.shape());
  const Shape batch(std::span(x.shape().begin(), x.shape().end() - 2));
  if (x.size() == 0) return ones(batch, x.dtype(), x.device());
  if (size > kMostRows) reject(ErrorKind::Value, "a matrix has {} rows, and the most is {}", size, kMostRows);

  // In float64, the running product does not overflow on its way to a float32.
  Tensor rest = reshape(astype(x, DType::Float64), {-1, size, size});
  Tensor product = ones({}, DType::Float64, x.device());
  while (rest.shape(1) > 1) {
    const Tensor pivot_place = argmax(abs(range_of(detach(rest), 2, 0, 1)), 1, true);
    const Tensor pivot_row = take_along_axis(rest, pivot_place, 1);
    const Tensor pivot = range_of(pivot_row, 2, 0, 1);
    // The first row takes the place of the pivot's, and such a swap changes the sign.
    const Tensor others = where(after_first(positions(rest, 1), 1) == pivot_place, range_of(rest, 1, 0, 1),
                                after_first(rest, 1));
    product = product * where(pivot_place == 0, pivot, -pivot);
    // A pivot of 0 means that the whole column is 0, and there is nothing to eliminate.
    const Tensor multiples = range_of(others, 2, 0, 1) / where(pivot == 0, 1, pivot);
    rest = contiguous(after_first(others, 2) - multiples * after_first(pivot_row, 2));
  }
  return astype(reshape(product * rest, batch), x.dtype());
}

}  // namespace

std::span<const Operator> determinant_operators() {
  static constexpr Operator kRows[] = {{"Det", det}};
  return kRows;
}

}  // namespace tarry::onnx
