#include "onnx/operators/operands.h"

#include "ops/composing.h"

namespace tarry::onnx {
namespace {

/// Empty if the input's axes would add to the rank of the result.
std::optional<Scalar> number_beside(const Invocation& node, int input, const Shape& other) {
  const std::optional<Scalar> number = node.known_number(input);
  return number && node.datum(input).shape().rank() <= other.rank() ? number : std::nullopt;
}

}  // namespace

TensorOrNumber operand_beside(const Invocation& node, int input, const Shape& other) {
  if (const auto number = number_beside(node, input, other)) return *number;
  return node.tensor(input);
}

std::pair<TensorOrNumber, TensorOrNumber> operand_pair(const Invocation& node, int first) {
  const int second = first + 1;
  if (node.known_number(first) && !node.known_number(second)) {
    const Tensor right = node.tensor(second);
    require_dtype(node, first, right.dtype());
    return {operand_beside(node, first, right.shape()), right};
  }
  const Tensor left = node.tensor(first);
  require_dtype(node, second, left.dtype());
  return {left, operand_beside(node, second, left.shape())};
}

TensorOrNumber scalar_input(const Invocation& node, int input) {
  if (const auto number = node.known_number(input)) return *number;
  const Tensor x = node.tensor(input);
  if (x.size() != 1)
    reject(ErrorKind::Value, "its input {} has the shape {}, and must be one number", input, x.shape());
  return squeeze(x);
}

Tensor float_input(const Invocation& node, int input) {
  Tensor x = node.tensor(input);
  require_float(x.dtype());
  return x;
}

void require_dtype(const Invocation& node, int input, DType dtype) {
  if (const Datum& given = node.datum(input); given.is_tensor() && given.dtype() != dtype)
    reject(ErrorKind::Type, "its input {} is {}, and must be {}", input, given.dtype(), dtype);
}

Shape to_shape(std::span<const std::int64_t> list) {
  check_rank(std::ssize(list));
  return Shape(list);
}

int axis_of(const Invocation& node, const Tensor& x, std::optional<std::int64_t> otherwise) {
  return dim_of(node.attributes.integer("axis", otherwise), x.shape());
}

Tensor merge_dims(const Tensor& x, int first, int end) {
  return first == end ? expand_dims(x, first) : flatten(x, first, end - 1);
}

Tensor as_real(const Tensor& x) {
  return astype(x, is_integer(x.dtype()) ? DType::Float64 : working(x.dtype()));
}

}  // namespace tarry::onnx
