// Conversions between element types.

#include "onnx/operators/operator.h"
#include "tarry/creation.h"

namespace tarry::onnx {
namespace {

Outputs cast_to(Invocation& node, DType dtype) {
  const Tensor x = node.tensor(0);
  if (x.dtype() == dtype) return node.datum(0);
  return astype(x, dtype);
}

Outputs cast(Invocation& node) { return cast_to(node, node.attributes.dtype("to")); }
Outputs cast_like(Invocation& node) { return cast_to(node, node.tensor(1).dtype()); }
Outputs bit_cast(Invocation& node) { return bitcast(node.tensor(0), node.attributes.dtype("to")); }

}  // namespace

std::span<const Operator> casts_operators() {
  static constexpr Operator kRows[] = {
      {"BitCast", bit_cast},
      {"Cast", cast},
      {"CastLike", cast_like},
  };
  return kRows;
}

}  // namespace tarry::onnx
