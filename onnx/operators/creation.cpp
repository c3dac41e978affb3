// Operators that make a tensor from a few numbers.

#include "onnx/operators/operands.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "tarry/indexing.h"

namespace tarry::onnx {
namespace {

Outputs constant_of_shape(Invocation& node) {
  const Shape shape = to_shape(node.integers(0));
  if (!node.attributes.has("value")) return zeros(shape, DType::Float32, node.device());
  const Numbers* const value = node.attributes.tensor("value").numbers();
  if (value == nullptr || value->bits.size() != 1) reject(ErrorKind::Value, "its value must be one number");
  return full(shape, (*value)[0], value->dtype, node.device());
}

Outputs range(Invocation& node) {
  const Scalar start = node.number(0);
  const Scalar limit = node.number(1);
  const Scalar delta = node.number(2);
  const DType dtype = node.datum(0).dtype();
  require_dtype(node, 1, dtype);
  require_dtype(node, 2, dtype);
  // `arange` works in float64, which is enough for any stash type.
  require_float(node.attributes.dtype("stash_type", DType::Float32));
  return arange(start, limit, delta, dtype, node.device());
}

Outputs eye_like(Invocation& node) {
  const Tensor x = node.tensor(0);
  require_rank(x, 2);
  return eye(x.shape(0), x.shape(1), node.attributes.integer("k", 0),
             node.attributes.dtype("dtype", x.dtype()), node.device());
}

Outputs one_hot_values(Invocation& node) {
  const std::int64_t depth = node.number(1).to_int64();
  require_at_least(depth, 1, "the depth");
  const Tensor values = node.tensor(2);
  if (values.shape() != Shape{2})
    reject(ErrorKind::Value, "its values must be an off and an on value, not of shape {}", values.shape());
  Tensor indices = astype(node.tensor(0), DType::Int64);
  if (node.opset() >= 11) indices = where(indices < 0, indices + depth, indices);
  const int dim = dim_of(node.attributes.integer("axis", -1), indices.shape(), /*added=*/1);
  const Tensor classes = add_dims(primitive::iota(depth, node.device()), dim, indices.ndim() - dim);
  return where(expand_dims(indices, dim) == classes, values[1], values[0]);
}

}  // namespace

std::span<const Operator> creation_operators() {
  static constexpr Operator kRows[] = {
      {"ConstantOfShape", constant_of_shape},
      {"EyeLike", eye_like},
      {"OneHot", one_hot_values},
      {"Range", range},
  };
  return kRows;
}

}  // namespace tarry::onnx
