#include "onnx/operators/quantization.h"

#include <algorithm>

#include "graph/rounding.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "tarry/dtype_info.h"

namespace tarry::onnx {
namespace {

Tensor spread_over_blocks(const Tensor& parameter, const Shape& shape, int dim, std::int64_t block_size) {
  const std::int64_t block = std::min(block_size, std::max<std::int64_t>(shape[dim], 1));
  Shape blocks = shape;
  blocks[dim] = divide_up(shape[dim], block);
  if (parameter.shape() != blocks) {
    reject(ErrorKind::Value,
           "blocks of {} along axis {} of {} need scales and zero points of shape {}, not {}", block_size,
           dim, shape, blocks, parameter.shape());
  }
  return range_of(repeat(parameter, block, dim), dim, 0, shape[dim]);
}

/// The float dtype that a scale is applied in, unless the node names another.
DType arithmetic_dtype(DType scale) { return is_storage_only(scale) ? DType::Float32 : floating(scale); }

Tensor shifted(const Tensor& steps, const Tensor& zero_point) {
  return zero_point.defined() ? steps + astype(zero_point, DType::Float32) : steps;
}

/// The scale and the zero point of QuantizeLinear or DequantizeLinear.
Tensor parameter(const Invocation& node, int input) {
  return spread(node.optional_tensor(input), node.tensor(0).shape(), node.attributes.integer("axis", 1),
                node.attributes.integer("block_size", 0));
}

Outputs quantize(Invocation& node) {
  const Tensor x = node.tensor(0);
  const Tensor zero_point = parameter(node, 2);
  const DType implied = zero_point.defined() ? zero_point.dtype() : DType::UInt8;
  const DType dtype = node.attributes.dtype("output_dtype", implied);
  if (zero_point.defined() && dtype != implied)
    reject(ErrorKind::Type, "its zero point is {}, and its output_dtype is {}", implied, dtype);
  if (dtype == DType::Bool) reject(ErrorKind::Type, "quants cannot be bool");

  const DType precision = node.attributes.dtype("precision", arithmetic_dtype(node.tensor(1).dtype()));
  require_float(precision);
  const Tensor steps = astype(x, precision) / astype(parameter(node, 1), precision);
  if (is_float(dtype) && !node.attributes.flag("saturate", true))
    return astype(shifted(steps, zero_point), dtype);
  return round_to_quants(steps, zero_point, dtype);
}

Outputs dequantize(Invocation& node) {
  const DType dtype = node.attributes.dtype("output_dtype", arithmetic_dtype(node.tensor(1).dtype()));
  require_float(dtype);
  return astype(dequantize_linear(node.tensor(0), parameter(node, 1), parameter(node, 2)), dtype);
}

/// The least or the most of each slice, or 0 if it is empty.
Tensor extreme(ScalarOp which, const Tensor& x, DimSet dims) {
  return primitive::reduce(x.size() > 0 ? which : ScalarOp::Add, x, dims, x.dtype());
}

DynamicQuants quantize_between(const Tensor& x, const Tensor& lowest_value, const Tensor& highest_value) {
  const Tensor least = minimum(lowest_value, 0);
  const Tensor most = maximum(highest_value, 0);
  const Tensor scale = where(most == least, 1, (most - least) / highest(DType::UInt8));
  const Tensor zero_point = quantize_linear(-least, scale, {}, DType::UInt8);
  return {quantize_linear(x, scale, zero_point, DType::UInt8), scale, zero_point};
}

Outputs dynamic_quantize(Invocation& node) {
  const auto [quants, scale, zero_point] = quantize_dynamically(node.tensor(0));
  return {quants, scale, zero_point};
}

}  // namespace

Tensor spread(const Tensor& parameter, const Shape& shape, std::int64_t axis, std::int64_t block_size) {
  if (!parameter.defined()) return parameter;
  require_at_least(block_size, 0, "block_size");
  if (parameter.size() == 1) return reshape(parameter, {});
  const int dim = dim_of(axis, shape);
  if (block_size > 0) return spread_over_blocks(parameter, shape, dim, block_size);
  if (parameter.shape() != Shape{shape[dim]}) {
    reject(ErrorKind::Value, "a scale or zero point of shape {} does not fit axis {} of {}",
           parameter.shape(), axis, shape);
  }
  return add_dims(parameter, 0, shape.rank() - 1 - dim);
}

Tensor saturating_cast(const Tensor& x, DType dtype) {
  const FloatInfo range = finfo(dtype);
  return astype(clip(astype(x, working(x.dtype())), range.min, range.max), dtype);
}

Tensor round_to_quants(const Tensor& steps, const Tensor& zero_point, DType dtype) {
  if (is_float(dtype)) return saturating_cast(shifted(steps, zero_point), dtype);
  return astype(shifted(round(widen(steps)), zero_point), dtype);
}

Tensor quantize_linear(const Tensor& x, const Tensor& scale, const Tensor& zero_point, DType dtype) {
  return round_to_quants(x / scale, zero_point, dtype);
}

Tensor dequantize_linear(const Tensor& quants, const Tensor& scale, const Tensor& zero_point) {
  const Tensor steps = astype(quants, DType::Float32);
  return (zero_point.defined() ? steps - astype(zero_point, DType::Float32) : steps) *
         astype(scale, DType::Float32);
}

DynamicQuants quantize_dynamically(const Tensor& x) {
  const DimSet all = DimSet::below(x.ndim());
  return quantize_between(x, drop_dims(extreme(ScalarOp::Minimum, x, all), all),
                          drop_dims(extreme(ScalarOp::Maximum, x, all), all));
}

DynamicQuants quantize_dynamically(const Tensor& x, DimSet dims) {
  return quantize_between(x, extreme(ScalarOp::Minimum, x, dims), extreme(ScalarOp::Maximum, x, dims));
}

SymmetricQuants quantize_symmetrically(const Tensor& x, DimSet dims) {
  const Tensor scale = extreme(ScalarOp::Maximum, abs(x), dims) / highest(DType::Int8);
  // Zeros give NaN here, which becomes the quant 0.
  return {quantize_linear(x, scale, {}, DType::Int8), scale};
}

std::span<const Operator> quantization_operators() {
  static constexpr Operator kRows[] = {
      {"DequantizeLinear", dequantize},
      {"DynamicQuantizeLinear", dynamic_quantize},
      {"QuantizeLinear", quantize},
  };
  return kRows;
}

}  // namespace tarry::onnx
