// Reductions, running reductions, and the places of extremes.

#include "onnx/operators/operands.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "tarry/sorting.h"

namespace tarry::onnx {
namespace {

/// It keeps the dimensions, and may give a wider dtype.
using Reduction = Tensor (*)(const Tensor& x, DimSet dims);

Axes to_axes(DimSet dims) {
  Shape list;
  for (const int dim : dims) list.push_back(dim);
  return list;
}

/// Unlike the public `max` and `min`, this gives the identity for an empty set.
template <ScalarOp combine>
Tensor combined(const Tensor& x, DimSet dims) {
  return primitive::reduce(combine, x, dims, x.dtype());
}

Tensor average(const Tensor& x, DimSet dims) {
  if (is_float(x.dtype())) return mean_over(x, dims);
  const Tensor total = sum(x, to_axes(dims), /*keepdims=*/true);
  const Operand dividend(total);
  const Operand count(count_over(x.shape(), dims));
  return primitive::map(ScalarOp::Divide, total.dtype(), {&dividend, &count});
}

Tensor l1_norm(const Tensor& x, DimSet dims) { return combined<ScalarOp::Add>(abs(x), dims); }

Tensor l2_norm(const Tensor& x, DimSet dims) {
  return norm(is_float(x.dtype()) ? x : as_real(x), 2, to_axes(dims), /*keepdims=*/true);
}

Tensor log_sum(const Tensor& x, DimSet dims) { return log(combined<ScalarOp::Add>(as_real(x), dims)); }

Tensor log_sum_exp(const Tensor& x, DimSet dims) {
  return logsumexp(as_real(x), to_axes(dims), /*keepdims=*/true);
}

Tensor sum_square(const Tensor& x, DimSet dims) { return primitive::contract(x, x, dims, x.dtype()); }

template <Reduction reduction>
Outputs reduce(Invocation& node) {
  const Tensor x = node.tensor(0);
  DimSet dims;
  for (const std::int64_t axis : node.integers(1, "axes")) dims.add(dim_of(axis, x.shape()));
  if (dims.empty() && !node.attributes.flag("noop_with_empty_axes")) dims = DimSet::below(x.ndim());
  const Tensor result = astype(reduction(x, dims), x.dtype());
  return node.attributes.flag("keepdims", true) ? result : drop_dims(result, dims);
}

template <Tensor (*first_place)(const Tensor&, const Axes&, bool, CallSite)>
Outputs place_of_extreme(Invocation& node) {
  const Tensor x = node.tensor(0);
  const int dim = axis_of(node, x, 0);
  const bool keepdims = node.attributes.flag("keepdims", true);
  if (!node.attributes.flag("select_last_index")) return first_place(x, dim, keepdims, CallSite());
  return (x.shape(dim) - 1) - first_place(flip(x, dim), dim, keepdims, CallSite());
}

template <Tensor (*scan)(const Tensor&, std::optional<int>, std::optional<DType>, bool, CallSite)>
Outputs cumulative(Invocation& node) {
  const Tensor x = node.tensor(0);
  const int dim = dim_of(node.number(1).to_int64(), x.shape());
  const bool exclusive = node.attributes.flag("exclusive");
  const bool reverse = node.attributes.flag("reverse");
  Tensor result = scan(reverse ? flip(x, dim) : x, dim, x.dtype(), /*include_initial=*/exclusive, CallSite());
  if (exclusive) result = range_of(result, dim, 0, x.shape(dim));
  return reverse ? flip(result, dim) : result;
}

Outputs log_cumulative_sum_exp(Invocation& node) {
  const Tensor x = float_input(node, 0);
  return logcumsumexp(x, axis_of(node, x, 0));
}

/// With `sorted` off any order will do, so it is always sorted.
Outputs top_k(Invocation& node) {
  const Tensor x = node.tensor(0);
  const std::int64_t k = node.opset() < 10 ? node.attributes.integer("k") : node.number(1).to_int64();
  const TopK top = topk(x, k, axis_of(node, x, -1), node.attributes.flag("largest", true));
  return {top.values, top.indices};
}

}  // namespace

std::span<const Operator> reductions_operators() {
  static constexpr Operator kRows[] = {
      {"ArgMax", place_of_extreme<argmax>},
      {"ArgMin", place_of_extreme<argmin>},
      {"CumProd", cumulative<cumulative_prod>},
      {"CumSum", cumulative<cumulative_sum>},
      {"LogCumSumExp", log_cumulative_sum_exp},
      {"ReduceL1", reduce<l1_norm>},
      {"ReduceL2", reduce<l2_norm>},
      {"ReduceLogSum", reduce<log_sum>},
      {"ReduceLogSumExp", reduce<log_sum_exp>},
      {"ReduceMax", reduce<combined<ScalarOp::Maximum>>},
      {"ReduceMean", reduce<average>},
      {"ReduceMin", reduce<combined<ScalarOp::Minimum>>},
      {"ReduceProd", reduce<combined<ScalarOp::Multiply>>},
      {"ReduceSum", reduce<combined<ScalarOp::Add>>},
      {"ReduceSumSquare", reduce<sum_square>},
      {"TopK", top_k},
  };
  return kRows;
}

}  // namespace tarry::onnx
