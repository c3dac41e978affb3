// Operators whose results have a shape that depends on the data. They read back, so they leave the capture.

#include "onnx/operators/operands.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "tarry/indexing.h"
#include "tarry/sorting.h"

namespace tarry::onnx {
namespace {

Outputs non_zero(Invocation& node) {
  node.leave_capture();
  const Tensor x = node.tensor(0);
  if (x.ndim() > 0) return stack(nonzero(x));
  return zeros({0, nonzero(flatten(x))[0].size()}, DType::Int64, node.device());
}

/// The input and the dimension to work along. With no axis it is flattened.
std::pair<Tensor, int> input_and_dim(const Invocation& node) {
  const Tensor x = node.tensor(0);
  if (!node.attributes.has("axis")) return {flatten(x), 0};
  return {x, axis_of(node, x, std::nullopt)};
}

Outputs compress(Invocation& node) {
  node.leave_capture();
  const auto [x, dim] = input_and_dim(node);
  const Tensor condition = node.tensor(1);
  require_dtype(node, 1, DType::Bool);
  require_rank(condition, 1, "the condition");
  return take(x, true_places(condition), dim);
}

/// A vector whose elements compare as the slices of `x` along `dim` do, in lexicographic order. Elements are
/// replaced by their ranks, and then each round replaces a pair of neighbouring ranks by one number.
Tensor keys_of_slices(const Tensor& x, int dim) {
  if (x.size() == 0) return zeros({x.shape(dim)}, DType::Int64, x.device());
  Tensor keys = merge_dims(moveaxis(x, dim, 0), 1, x.ndim());
  while (keys.shape(1) > 1) {
    const Unique distinct = unique_all(keys);
    const Tensor ranks = pad(distinct.inverse_indices, {{0, keys.shape(1) % 2}});
    keys = ranks[{Slice{}, Slice{.step = 2}}] * distinct.values.size() +
           ranks[{Slice{}, Slice{.start = 1, .step = 2}}];
  }
  return flatten(keys);
}

Outputs unique(Invocation& node) {
  node.leave_capture();
  const auto [x, dim] = input_and_dim(node);
  Unique found = unique_all(keys_of_slices(x, dim));
  if (!node.attributes.flag("sorted", true)) {
    const Tensor order = argsort(found.indices);
    found.indices = take(found.indices, order);
    found.counts = take(found.counts, order);
    found.inverse_indices = take(argsort(order), found.inverse_indices);
  }
  return {take(x, found.indices, dim), found.indices, found.inverse_indices, found.counts};
}

}  // namespace

std::span<const Operator> data_shaped_operators() {
  static constexpr Operator kRows[] = {
      {"Compress", compress},
      {"NonZero", non_zero},
      {"Unique", unique},
  };
  return kRows;
}

}  // namespace tarry::onnx
