#include "ops/spare_dims.h"

#include "ops/composing.h"

namespace tarry {

Tensor with_merged_batch(List<Tensor> operands, const std::function<Tensor(List<Tensor>)>& op) {
  int rank = 0;
  for (const Tensor& x : operands) rank = std::max(rank, x.defined() ? x.ndim() : 0);
  std::vector<Tensor> merged(operands.begin(), operands.end());
  std::vector<Tensor*> batched;
  Shape batch{1, 1};
  for (Tensor& x : merged) {
    if (!x.defined() || x.ndim() <= rank - 2) continue;
    x = add_dims(x, rank - x.ndim(), 0);
    primitive::broadcast_into(batch, {x.shape(0), x.shape(1)});
    batched.push_back(&x);
  }
  for (Tensor* x : batched) {
    Shape shape = x->shape();
    // An operand that the whole batch shares is not repeated.
    if (shape[0] * shape[1] != 1) std::ranges::copy(batch, shape.begin());
    *x = flatten(broadcast_to(*x, shape), 0, 1);
  }
  return split_dim(op(merged), 0, batch[0], batch[1]);
}

Tensor with_merged_sides(const Tensor& x, int dim, const std::function<Tensor(const Tensor&)>& op) {
  Shape shape = x.shape();
  const std::int64_t before = count_over(shape, DimSet::below(dim));
  const std::int64_t after = count_over(shape, DimSet::below(shape.rank()) - DimSet::below(dim + 1));
  const Tensor result = op(primitive::reshape(x, {before, shape[dim], after}));
  shape[dim] = result.shape(1);
  return primitive::reshape(result, shape);
}

}  // namespace tarry
