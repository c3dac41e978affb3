// Matrix products of floats and of wide integers.

#include "onnx/operators/products.h"

#include "onnx/operators/operands.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "tarry/indexing.h"
#include "tarry/products.h"

namespace tarry::onnx {
namespace {

Outputs matrix_product(Invocation& node) {
  const Tensor a = node.tensor(0);
  require_dtype(node, 1, a.dtype());
  return matmul(a, node.tensor(1));
}

Tensor scaled(const Tensor& x, double factor) { return factor == 1 ? x : as_real(x) * factor; }

Outputs gemm(Invocation& node) {
  const Attributes& attributes = node.attributes;
  Tensor a = node.tensor(0);
  Tensor b = node.tensor(1);
  const DType dtype = a.dtype();
  require_dtype(node, 1, dtype);
  require_dtype(node, 2, dtype);
  require_rank(b, 2, "B");
  if (attributes.flag("transA") && a.ndim() > 1) a = a.mT();
  if (attributes.flag("transB")) b = b.mT();
  return astype(finish_gemm(node, wide_matmul(a, b, dtype)), dtype);
}

Outputs einstein_sum(Invocation& node) {
  const DType dtype = node.tensor(0).dtype();
  for (int input = 1; input < node.input_count(); ++input) require_dtype(node, input, dtype);
  return astype(einsum(node.attributes.text("equation"), node.tensors()), dtype);
}

/// Each token, `[tokens, k]`, times the matrices of the groups that it selects, `[tokens, selections]`.
Outputs grouped_product(Invocation& node) {
  const Tensor x = float_input(node, 0);
  const Tensor weights = node.tensor(1);
  const Tensor selected = node.tensor(2);
  require_dtype(node, 1, x.dtype());
  require_dtype(node, 3, x.dtype());
  require_rank(x, 2, "the input");
  require_rank(weights, 3, "the weights");
  require_rank(selected, 2, "the group indices");
  if (selected.shape(0) != x.shape(0))
    reject(ErrorKind::Value, "group indices of shape {} do not fit shape {}", selected.shape(), x.shape());
  const Tensor groups = from_start_only(selected);
  Tensor matrices = take(weights, groups, 0);
  if (node.attributes.flag("transB")) matrices = matrices.mT();
  Tensor result = squeeze(wide_matmul(expand_dims(x, {1, 2}), matrices, x.dtype()), 2);
  if (const Tensor bias = node.optional_tensor(3); bias.defined()) {
    const Shape expected{weights.shape(0), result.shape(2)};
    if (bias.shape() != expected)
      reject(ErrorKind::Value, "the bias must have shape {}, not {}", expected, bias.shape());
    result = result + take(bias, groups, 0);
  }
  return narrow(result, x);
}

}  // namespace

Shape order_of_matrix(const Attributes& attributes, int /*rank*/) {
  return attributes.flag("transB") ? Shape{0, 1} : Shape{1, 0};
}

Tensor finish_gemm(const Invocation& node, const Tensor& sums) {
  Tensor result = scaled(sums, node.attributes.real("alpha", 1));
  const double beta = node.attributes.real("beta", 1);
  if (!node.has(2) || beta == 0) return result;
  const Tensor c = node.tensor(2);
  require_broadcasts_to(c.shape(), result.shape());
  return result + scaled(c, beta);
}

std::span<const Operator> products_operators() {
  static constexpr Operator kRows[] = {
      {"Einsum", einstein_sum},
      {.name = "Gemm", .run = gemm, .weight_order = order_of_matrix},
      {"GroupedMatMul", grouped_product},
      {.name = "MatMul", .run = matrix_product, .weight_order = order_of_matrix},
  };
  return kRows;
}

}  // namespace tarry::onnx
