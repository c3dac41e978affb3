#include "onnx/operators/integer_products.h"

#include <algorithm>

#include "onnx/operators/quantization.h"
#include "ops/composing.h"

namespace tarry::onnx {
namespace {

using Kind = IntegerWeight::Kind;

/// What moves an int8 to the uint8 of the same rank in order, and back.
constexpr int kSignBit = 128;

/// What is worked out at load.
struct WeightFacts {
  Tensor sums;
  DType given_dtype;
  bool is_symmetric;  ///< Its zero point is a constant, which is 0 as an int8.
};

Tensor sums_over_k(const Tensor& weight, Kind kind) {
  const int rank = weight.ndim();
  const DimSet k = kind == Kind::Filters ? last_dims(weight, rank - 1) : DimSet::of(std::max(0, rank - 2));
  const Tensor sums = primitive::reduce(ScalarOp::Add, weight, k, DType::Int32);
  return kind == Kind::Filters ? squeeze(sums, 1) : sums;
}

void require_quants(DType quants, const Tensor& zero_point) {
  if (quants != DType::Int8 && quants != DType::UInt8)
    reject(ErrorKind::Type, "its quants must be int8 or uint8, not {}", quants);
  if (zero_point.defined() && zero_point.dtype() != quants)
    reject(ErrorKind::Type, "quants of {} cannot have a zero point of {}", quants, zero_point.dtype());
}

/// Quants of one signedness as those of the other. Their differences stay the same.
Tensor moved_to(const Tensor& quants, DType dtype) {
  return quants.dtype() == dtype ? quants : bitcast(bitcast(quants, DType::UInt8) ^ kSignBit, dtype);
}

/// The same for the zero point of `given` quants. It is undefined for 0, before and after.
Tensor moved_zero_point(const Tensor& zero_point, DType given, DType dtype, Device device) {
  if (given == dtype) return zero_point;
  return moved_to(zero_point.defined() ? zero_point : zeros({}, given, device), dtype);
}

Tensor fitted(const Tensor& parameter, const Tensor& matrix, int summed_axis) {
  if (parameter.size() == 1) return reshape(parameter, {});
  Shape shape = matrix.shape();
  require_min_rank(matrix, 2, "an operand with several scales or zero points");
  shape[shape.rank() + summed_axis] = 1;
  require_broadcasts_to(parameter.shape(), shape);
  return parameter;
}

Quants left_quants(const Invocation& node, const Tensor& a, int zero_point) {
  return {a, by_row(zero_point_of(node, zero_point), a)};
}

Kind kind_for_qgemm(const Invocation& node) {
  return node.attributes.flag("transB") ? Kind::TransposedMatrix : Kind::Matrix;
}

Outputs matmul_integer(Invocation& node) {
  return integer_matmul(left_quants(node, node.tensor(0), 2), {node, 1, 3});
}

Outputs qlinear_matmul(Invocation& node) {
  const Tensor a = node.tensor(0);
  const IntegerWeight b(node, 3, 5);
  const Tensor sums = integer_matmul(left_quants(node, a, 2), b);
  const Tensor scale =
      by_row(node.tensor(1), a) * by_column(node.tensor(4), b.values) / by_row(node.tensor(6), sums);
  const Tensor zero_point = by_row(node.tensor(7), sums);
  return round_to_quants(widen(sums) * widen(scale), zero_point, zero_point.dtype());
}

Outputs matmul_integer_to_float(Invocation& node) {
  const Tensor a = node.tensor(0);
  const IntegerWeight b(node, 1, 5);
  const Tensor sums = integer_matmul(left_quants(node, a, 4), b);
  // The optimizer that writes this operator may leave either scale first, so a vector is always by column.
  const Tensor scale = by_column(node.tensor(2), b.values) * by_column(node.tensor(3), b.values);
  return scale_sums(sums, scale, node.optional_tensor(6));
}

Outputs dynamic_quantize_matmul(Invocation& node) {
  const IntegerWeight b(node, 1, 3);
  const DynamicQuants a = quantize_dynamically(widen(node.tensor(0)));
  const Tensor sums = integer_matmul({a.quants, a.zero_point}, b);
  return narrow(scale_sums(sums, a.scale * by_column(node.tensor(2), b.values), node.optional_tensor(4)),
                node.tensor(0));
}

Outputs qgemm(Invocation& node) {
  const IntegerWeight b(node, 3, 5, kind_for_qgemm(node));
  require_rank(node.tensor(0), 2, "each operand");
  require_rank(b.values, 2, "each operand");
  const Tensor a = node.attributes.flag("transA") ? node.tensor(0).mT() : node.tensor(0);
  Tensor sums = integer_matmul(left_quants(node, a, 2), b);
  if (node.has(6)) sums = sums + broadcast_to(node.tensor(6), sums.shape());
  const Tensor scale =
      by_row(node.tensor(1), a) * node.attributes.real("alpha", 1) * by_column(node.tensor(4), b.values);
  if (!node.has(7) && !node.has(8)) return scale_sums(sums, scale, {});
  const Tensor zero_point = by_row(node.tensor(8), sums);
  return round_to_quants(widen(sums) * (scale / by_row(node.tensor(7), sums)), zero_point,
                         zero_point.dtype());
}

template <int kWeight, int kZeroPoint>
Prepared prepare(Invocation& node) {
  return IntegerWeight::prepare(node, kWeight, kZeroPoint);
}

Prepared prepare_qgemm(Invocation& node) { return IntegerWeight::prepare(node, 3, 5, kind_for_qgemm(node)); }

}  // namespace

Quants::Quants(const Tensor& quants, const Tensor& given_zero_point) {
  require_quants(quants.dtype(), given_zero_point);
  values = moved_to(quants, DType::UInt8);
  zero_point = moved_zero_point(given_zero_point, quants.dtype(), DType::UInt8, quants.device());
}

Tensor Quants::centred(const Tensor& sums, std::int64_t count) const {
  const Tensor wide = astype(sums, DType::Int32);
  return zero_point.defined() ? wide - astype(astype(zero_point, DType::Int64) * count, DType::Int32) : wide;
}

IntegerWeight::IntegerWeight(const Invocation& node, int weight, int zero_point, Kind kind) {
  const auto* const prepared = node.prepared<WeightFacts>();
  const Tensor given = node.tensor(weight);
  const DType dtype = prepared != nullptr ? prepared->given_dtype : given.dtype();
  require_quants(dtype, node.optional_tensor(zero_point));
  require_min_rank(given, kind == Kind::Matrix ? 1 : kind == Kind::Filters ? 3 : 2, "the weight");
  values = moved_to(kind == Kind::TransposedMatrix ? given.mT() : given, DType::Int8);
  sums_ = prepared != nullptr ? prepared->sums : sums_over_k(values, kind);
  if (prepared != nullptr && prepared->is_symmetric) return;

  const Tensor point = moved_zero_point(zero_point_of(node, zero_point), dtype, DType::Int8, node.device());
  zero_point_ = kind == Kind::Filters ? spread(point, sums_.shape(), 0) : by_column(point, values);
  if (zero_point_.defined()) zero_point_ = astype(zero_point_, DType::Int32);
}

Prepared IntegerWeight::prepare(const Invocation& node, int weight, int zero_point, Kind kind) {
  if (!node.has(weight)) return {};
  const Tensor given = node.tensor(weight);
  const IntegerWeight whole(node, weight, zero_point, kind);
  const Tensor& point = whole.zero_point_;
  // A zero point that is absent here may be one that is no constant.
  const bool is_symmetric = node.has(zero_point) && !(point.defined() && any(point != 0).item<bool>());
  Prepared prepared{WeightFacts{whole.sums_, given.dtype(), is_symmetric}};
  eval(whole.sums_);
  if (given.dtype() == DType::Int8) return prepared;
  prepared.weight = moved_to(given, DType::Int8);
  eval(prepared.weight);
  return prepared;
}

Tensor IntegerWeight::multiply(const Quants& x, const std::function<Tensor()>& product,
                               const std::function<Tensor()>& centred_sums) const {
  // The product is recorded after the other sums, so that it is the one to get the epilogue.
  const Tensor of_x = zero_point_.defined() ? centred_sums() : Tensor();
  Tensor sums = product();
  if (x.zero_point.defined()) sums = sums - astype(x.zero_point, DType::Int32) * sums_;
  return of_x.defined() ? sums - zero_point_ * of_x : sums;
}

Tensor zero_point_of(const Invocation& node, int input) {
  const Numbers* const known = node.datum(input).numbers();
  const auto is_zero = [](std::uint64_t bits) { return bits == 0; };
  return known != nullptr && std::ranges::all_of(known->bits, is_zero) ? Tensor()
                                                                       : node.optional_tensor(input);
}

Tensor by_row(const Tensor& parameter, const Tensor& left) {
  if (!parameter.defined()) return parameter;
  return fitted(parameter.ndim() == 1 ? add_dims(parameter, 0, 1) : parameter, left, -1);
}

Tensor by_column(const Tensor& parameter, const Tensor& right) {
  return parameter.defined() ? fitted(parameter, right, -2) : parameter;
}

Tensor integer_matmul(const Quants& a, const IntegerWeight& b) {
  const Shape& left = a.values.shape();
  const Shape& right = b.values.shape();
  if (left.rank() == 0 || left.back() != right[std::max(0, right.rank() - 2)])
    reject(ErrorKind::Value, "shapes {} and {} cannot be multiplied", left, right);
  const Tensor rows = left.rank() == 1 ? add_dims(a.values, 1, 0) : a.values;
  const Tensor columns = right.rank() == 1 ? add_dims(b.values, 0, 1) : b.values;
  const auto centred_sums = [&] {
    return a.centred(primitive::reduce(ScalarOp::Add, rows, last_dims(rows, 1), DType::Int32), left.back());
  };
  Tensor sums = b.multiply(a, [&] { return wide_matmul(rows, columns, DType::Int32); }, centred_sums);
  if (left.rank() == 1) sums = squeeze(sums, -2);
  return right.rank() == 1 ? squeeze(sums, -1) : sums;
}

Tensor scale_sums(const Tensor& sums, const Tensor& scale, const Tensor& bias) {
  const Tensor y = astype(sums, working(scale.dtype())) * widen(scale);
  return narrow(bias.defined() ? y + bias : y, scale);
}

std::span<const Operator> integer_products_operators() {
  static constexpr Operator kRows[] = {
      {.name = "MatMulInteger",
       .run = matmul_integer,
       .prepare = prepare<1, 3>,
       .weight_order = order_of_matrix},
      {.name = "QLinearMatMul",
       .run = qlinear_matmul,
       .prepare = prepare<3, 5>,
       .weight_order = order_of_matrix,
       .weight_input = 3},
      {.name = "DynamicQuantizeMatMul",
       .run = dynamic_quantize_matmul,
       .domain = kMicrosoft,
       .prepare = prepare<1, 3>,
       .weight_order = order_of_matrix},
      {.name = "MatMulIntegerToFloat",
       .run = matmul_integer_to_float,
       .domain = kMicrosoft,
       .prepare = prepare<1, 5>,
       .weight_order = order_of_matrix},
      {.name = "QGemm",
       .run = qgemm,
       .domain = kMicrosoft,
       .prepare = prepare_qgemm,
       .weight_order = order_of_matrix,
       .weight_input = 3},
  };
  return kRows;
}

}  // namespace tarry::onnx
