#include "onnx/operators/integer_products.h"

#include <algorithm>
#include <limits>

#include "graph/rounding.h"
#include "onnx/operators/quantization.h"
#include "onnx/tuning.h"
#include "ops/composing.h"
#include "tarry/products.h"

namespace tarry::onnx {
namespace {

constexpr std::int64_t kLargestExactSum = std::int64_t{1} << std::numeric_limits<float>::digits;

/// What `measure_weight` finds.
struct WeightBound {
  std::int64_t heaviest_column;  ///< The sum of its magnitudes.
  bool has_zero_point;           ///< A zero point that is no constant was not there to be measured.
};

Tensor fitted(const Tensor& parameter, const Tensor& matrix, int summed_axis) {
  if (parameter.size() == 1) return reshape(parameter, {});
  Shape shape = matrix.shape();
  require_min_rank(matrix, 2, "an operand with several scales or zero points");
  shape[shape.rank() + summed_axis] = 1;
  require_broadcasts_to(parameter.shape(), shape);
  return parameter;
}

/// A part of an operand, along the axis that a matmul sums over.
Tensor part_of(const Quants& x, int dim, std::int64_t first, std::int64_t count, DType dtype) {
  return Quants(range_of(x.values, dim, first, count), x.zero_point).centred(dtype);
}

Quants left_quants(const Invocation& node, const Tensor& a, int zero_point) {
  return {a, by_row(zero_point_of(node, zero_point), a)};
}

Quants right_quants(const Invocation& node, const Tensor& b, int zero_point) {
  return {b, by_column(zero_point_of(node, zero_point), b)};
}

Outputs matmul_integer(Invocation& node) {
  return integer_matmul(node, left_quants(node, node.tensor(0), 2), right_quants(node, node.tensor(1), 3));
}

Outputs qlinear_matmul(Invocation& node) {
  const Tensor a = node.tensor(0);
  const Tensor b = node.tensor(3);
  const Tensor sums = integer_matmul(node, left_quants(node, a, 2), right_quants(node, b, 5));
  const Tensor scale =
      by_row(node.tensor(1), a) * by_column(node.tensor(4), b) / by_row(node.tensor(6), sums);
  const Tensor zero_point = by_row(node.tensor(7), sums);
  return round_to_quants(widen(sums) * widen(scale), zero_point, zero_point.dtype());
}

Outputs matmul_integer_to_float(Invocation& node) {
  const Tensor a = node.tensor(0);
  const Tensor b = node.tensor(1);
  const Tensor sums = integer_matmul(node, left_quants(node, a, 4), right_quants(node, b, 5));
  // The optimizer that writes this operator may leave either scale first, so a vector is always by column.
  const Tensor scale = by_column(node.tensor(2), b) * by_column(node.tensor(3), b);
  return scale_sums(sums, scale, node.optional_tensor(6));
}

Outputs dynamic_quantize_matmul(Invocation& node) {
  const Tensor b = node.tensor(1);
  const DynamicQuants a = quantize_dynamically(widen(node.tensor(0)));
  const Tensor sums = integer_matmul(node, {a.quants, a.zero_point}, right_quants(node, b, 3));
  return narrow(scale_sums(sums, a.scale * by_column(node.tensor(2), b), node.optional_tensor(4)),
                node.tensor(0));
}

Outputs qgemm(Invocation& node) {
  const auto matrix = [&](int input, const char* transposes) {
    const Tensor x = node.tensor(input);
    require_rank(x, 2, "each operand");
    return node.attributes.flag(transposes) ? x.mT() : x;
  };
  const Tensor a = matrix(0, "transA");
  const Tensor b = matrix(3, "transB");
  Tensor sums = integer_matmul(node, left_quants(node, a, 2), right_quants(node, b, 5));
  if (node.has(6)) sums = sums + broadcast_to(node.tensor(6), sums.shape());
  const Tensor scale =
      by_row(node.tensor(1), a) * node.attributes.real("alpha", 1) * by_column(node.tensor(4), b);
  if (!node.has(7) && !node.has(8)) return scale_sums(sums, scale, {});
  const Tensor zero_point = by_row(node.tensor(8), sums);
  return round_to_quants(widen(sums) * (scale / by_row(node.tensor(7), sums)), zero_point,
                         zero_point.dtype());
}

template <int kWeight, int kZeroPoint>
Prepared measure(Invocation& node) {
  return measure_weight(node, kWeight, kZeroPoint);
}

Prepared measure_for_qgemm(Invocation& node) {
  return measure_weight(node, 3, 5, node.attributes.flag("transB"));
}

}  // namespace

Quants::Quants(Tensor values, Tensor zero_point)
    : values(std::move(values)), zero_point(std::move(zero_point)) {
  const DType dtype = this->values.dtype();
  if (dtype != DType::Int8 && dtype != DType::UInt8)
    reject(ErrorKind::Type, "its quants must be int8 or uint8, not {}", dtype);
  if (this->zero_point.defined() && this->zero_point.dtype() != dtype)
    reject(ErrorKind::Type, "quants of {} cannot have a zero point of {}", dtype, this->zero_point.dtype());
}

std::int64_t Quants::largest() const {
  return values.dtype() == DType::Int8 && !zero_point.defined() ? 128 : 255;
}

Tensor Quants::centred(DType dtype) const {
  return zero_point.defined() ? astype(values, dtype) - astype(zero_point, dtype) : astype(values, dtype);
}

Tensor zero_point_of(const Invocation& node, int input) {
  const Numbers* const known = node.datum(input).numbers();
  const auto is_zero = [](std::uint64_t bits) { return bits == 0; };
  return known != nullptr && std::ranges::all_of(known->bits, is_zero) ? Tensor()
                                                                       : node.optional_tensor(input);
}

Tensor sum_exactly(std::int64_t count, std::int64_t largest_term, const PartialSum& partial_sum) {
  const std::int64_t most_terms = kLargestExactSum / std::max<std::int64_t>(largest_term, 1);
  if (count <= most_terms) return astype(partial_sum(0, count, DType::Float32), DType::Int32);
  if (count > most_terms * kMostExactParts) {
    // By way of int64, a sum that int32 cannot hold wraps, as the parts' does.
    return astype(astype(partial_sum(0, count, DType::Float64), DType::Int64), DType::Int32);
  }
  const std::int64_t length = divide_up(count, divide_up(count, most_terms));
  Tensor total;
  for (std::int64_t first = 0; first < count; first += length) {
    const Tensor part =
        astype(partial_sum(first, std::min(length, count - first), DType::Float32), DType::Int32);
    total = total.defined() ? total + part : part;
  }
  return total;
}

Tensor by_row(const Tensor& parameter, const Tensor& left) {
  if (!parameter.defined()) return parameter;
  return fitted(parameter.ndim() == 1 ? add_dims(parameter, 0, 1) : parameter, left, -1);
}

Tensor by_column(const Tensor& parameter, const Tensor& right) {
  return parameter.defined() ? fitted(parameter, right, -2) : parameter;
}

Tensor integer_matmul(const Invocation& node, const Quants& a, const Quants& b) {
  const int a_k = a.values.ndim() - 1;
  const int b_k = std::max(0, b.values.ndim() - 2);
  if (a_k < 0 || b.values.ndim() == 0 || a.values.shape(a_k) != b.values.shape(b_k))
    reject(ErrorKind::Value, "shapes {} and {} cannot be multiplied", a.values.shape(), b.values.shape());
  const auto partial_sum = [&](std::int64_t first, std::int64_t count, DType dtype) {
    return matmul(part_of(a, a_k, first, count, dtype), part_of(b, b_k, first, count, dtype));
  };
  const std::int64_t count = a.values.shape(a_k);
  if (one_part_is_exact(node, a, b)) return astype(partial_sum(0, count, DType::Float32), DType::Int32);
  return sum_exactly(count, a.largest() * b.largest(), partial_sum);
}

Tensor scale_sums(const Tensor& sums, const Tensor& scale, const Tensor& bias) {
  const Tensor y = astype(sums, working(scale.dtype())) * widen(scale);
  return narrow(bias.defined() ? y + bias : y, scale);
}

Prepared measure_weight(const Invocation& node, int weight, int zero_point, bool is_transposed) {
  if (!node.has(weight) || node.tensor(weight).ndim() != 2 || node.tensor(weight).size() == 0) return {};
  return measure_columns(
      right_quants(node, is_transposed ? node.tensor(weight).mT() : node.tensor(weight), zero_point));
}

bool one_part_is_exact(const Invocation& node, const Quants& x, const Quants& weight) {
  const auto* const bound = node.prepared<WeightBound>();
  return bound != nullptr && bound->has_zero_point == weight.zero_point.defined() &&
         bound->heaviest_column <= kLargestExactSum / x.largest();
}

Prepared measure_columns(const Quants& b) {
  if (b.values.shape(0) <= kLargestExactSum / (b.largest() * 255)) return {};
  const Tensor heaviest = max(sum(abs(b.centred(DType::Int32)), 0));
  return {WeightBound{heaviest.item<std::int64_t>(), b.zero_point.defined()}};
}

std::span<const Operator> integer_products_operators() {
  static constexpr Operator kRows[] = {
      {"MatMulInteger", matmul_integer, "", measure<1, 3>},
      {"QLinearMatMul", qlinear_matmul, "", measure<3, 5>},
      {"DynamicQuantizeMatMul", dynamic_quantize_matmul, kMicrosoft, measure<1, 3>},
      {"MatMulIntegerToFloat", matmul_integer_to_float, kMicrosoft, measure<1, 5>},
      {"QGemm", qgemm, kMicrosoft, measure_for_qgemm},
  };
  return kRows;
}

}  // namespace tarry::onnx
