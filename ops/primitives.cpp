#include "ops/primitives.h"

#include "graph/dtype_traits.h"
#include "graph/immediate.h"
#include "ops/gradients/rules.h"
#include "streams/record.h"

namespace tarry::primitive {
namespace {

Op make_op(OpKind kind, int arity, DType dtype, const Shape& shape, DimSet dims = {},
           ScalarOp scalar = ScalarOp::Cast) {
  return {kind, scalar, dtype, static_cast<std::uint8_t>(arity), dims, 0, shape, Call::site()};
}

Shape with_size(Shape shape, DimSet dims, std::int64_t size) {
  for (const int dim : dims) shape[dim] = size;
  return shape;
}

void require_arithmetic_on(std::initializer_list<DType> dtypes) {
  for (const DType dtype : dtypes) require_arithmetic(dtype);
}

Device device_among(std::initializer_list<const Operand*> operands) {
  for (const Operand* operand : operands) {
    if (operand->tensor() != nullptr) return Handle::node(*operand->tensor(), Call::site()).device;
  }
  return default_device();
}

[[noreturn]] void reject_index_into_nothing(const Shape& shape, int dim) {
  reject(ErrorKind::Index, "no index is in range for axis {} of shape {}", dim, shape);
}

/// An update as the layers below take it: of equal ranks, in order, and forwards.
struct AlignedUpdate {
  AlignedUpdate(const Tensor& unaligned, const Selection& selection) : region(selection.source) {
    Selection alignment(selection.shape);
    for (int dim = 0; dim < region.source.rank(); ++dim) {
      const std::int64_t start = selection.map.start[dim];
      const DimSet moving = selection.moving_along(dim);
      if (moving.empty()) {
        alignment.broadcast();
        region.source[dim] == 1 ? region.keep(dim) : region.range(dim, start, 1);
        continue;
      }
      const int own = moving.first();
      const std::int64_t count = selection.shape[own];
      const std::int64_t step = selection.map.step[own];
      step > 0 ? alignment.keep(own) : alignment.flip(own);
      const std::int64_t first = step > 0 ? start : start + (count - 1) * step;
      selection.map.whole.has(own) ? region.keep(dim) : region.range(dim, first, count, std::abs(step));
    }
    value = view(unaligned, alignment);
  }

  Tensor onto(const Tensor& base) const {
    Tensor result = value.size() == 0 ? detach(base)
                                      : record(make_op(OpKind::Update, 2, base.dtype(), base.shape()),
                                               {&base, &value}, region.map);
    if (tracks(base, value)) note_update(result, base, value, region);
    return result;
  }

  Selection region;
  Tensor value;
};

}  // namespace

void broadcast_into(Shape& shape, const Shape& other) {
  const bool longer = shape.rank() >= other.rank();
  Shape common = longer ? shape : other;
  const Shape& shorter = longer ? other : shape;
  const int added = common.rank() - shorter.rank();
  bool grew = false;
  for (int dim = 0; dim < shorter.rank(); ++dim) {
    std::int64_t& size = common[added + dim];
    if (shorter[dim] == 1 || shorter[dim] == size) continue;
    if (size != 1) reject(ErrorKind::Value, "shapes {} and {} do not broadcast", shape, other);
    size = shorter[dim];
    grew = true;
  }
  if (grew) check_shape(common);
  shape = common;
}

Tensor constant(const Shape& shape, Scalar value, DType dtype, Device device) {
  check_shape(shape);
  Op op = make_op(OpKind::Constant, 0, dtype, shape);
  op.immediate = bits_in(value, dtype);
  return record(op, device);
}

Tensor iota(std::int64_t count, Device device) {
  check_shape({count});
  return record(make_op(OpKind::Iota, 0, DType::Int64, {count}), device);
}

Tensor map(ScalarOp scalar, DType dtype, std::initializer_list<const Operand*> operands) {
  if (scalar != ScalarOp::Where) require_arithmetic(dtype);
  Op op = make_op(OpKind::Map, 0, is_comparison(scalar) ? DType::Bool : dtype, {}, {}, scalar);
  Operands tensors{};
  std::array<Tensor, kMaxOperands> converted;
  bool has_immediate = false;
  bool tracked = false;
  for (const Operand* operand : operands) {
    const int place = op.arity++;
    const Tensor* tensor = operand->tensor();
    if (tensor == nullptr && !std::exchange(has_immediate, true)) {
      op.immediate = bits_in(operand->number(), immediate_dtype(scalar, dtype));
      continue;
    }
    if (tensor == nullptr)
      tensor = &(converted[place] = constant({}, operand->number(), dtype, device_among(operands)));
    const Node& node = Handle::node(*tensor, op.site);
    if (node.dtype != dtype && (scalar != ScalarOp::Where || place > 0)) {
      tensor = &(converted[place] = cast(*tensor, dtype));
    }
    if (op.shape.rank() == 0) {
      op.shape = node.shape;
    } else if (op.shape != node.shape) {
      broadcast_into(op.shape, node.shape);
    }
    tensors[place] = tensor;
    tracked |= tensor->requires_grad();
  }
  Tensor result = record(op, tensors);
  if (tracked && is_float(op.dtype) && grad_enabled()) note_map(result, op, tensors);
  return result;
}

Tensor map(ScalarOp scalar, const Tensor& x, DType dtype) {
  const Node& node = *Handle::node(x);
  if (scalar != ScalarOp::Bitcast) require_arithmetic_on({node.dtype, dtype});
  const Op op = make_op(OpKind::Map, 1, dtype, node.shape, {}, scalar);
  Tensor result = record(op, {&x});
  if (tracks(x) && is_float(dtype) && scalar != ScalarOp::Bitcast) note_map(result, op, {&x});
  return result;
}

Tensor cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? unchanged(x) : map(ScalarOp::Cast, x, dtype);
}

Tensor view(const Tensor& x, const Selection& selection) {
  if (selection.is_identity()) return unchanged(x);
  check_shape(selection.shape);
  Tensor result = record(make_op(OpKind::View, 1, x.dtype(), selection.shape), {&x}, selection.map);
  if (tracks(x)) note_view(result, x, selection);
  return result;
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  check_shape(shape);
  Tensor result = record(make_op(OpKind::Reshape, 1, x.dtype(), shape), {&x});
  if (tracks(x)) note_reshape(result, x);
  return result;
}

Tensor update(const Tensor& base, const Tensor& value, const Selection& selection) {
  return AlignedUpdate(value, selection).onto(base);
}

Tensor surround(const Tensor& value, const Selection& selection, Scalar fill) {
  const AlignedUpdate aligned(value, selection);
  if (aligned.region.is_identity()) return aligned.value;
  return aligned.onto(constant(selection.source, fill, value.dtype(), value.device()));
}

Tensor gather(const Tensor& source, const Tensor& indices, int dim) {
  require_arithmetic(indices.dtype());
  Shape shape = with_size(source.shape(), DimSet::of(dim), 1);
  broadcast_into(shape, indices.shape());
  if (source.size() == 0 && shape.elements() > 0) reject_index_into_nothing(source.shape(), dim);
  Tensor result =
      record(make_op(OpKind::Gather, 2, source.dtype(), shape, DimSet::of(dim)), {&source, &indices});
  if (tracks(source)) note_gather(result, source, indices, dim);
  return result;
}

Tensor scatter(ScalarOp combine, const Tensor& base, const Tensor& indices, const Tensor& values, int dim) {
  require_arithmetic(indices.dtype());
  if (combine != kAssign) require_arithmetic(base.dtype());
  if (is_16_bit_float(base.dtype()) && combine != kAssign) {
    return cast(scatter(combine, cast(base, DType::Float32), indices, cast(values, DType::Float32), dim),
                base.dtype());
  }
  const std::int64_t writes = with_size(base.shape(), DimSet::of(dim), indices.shape()[dim]).elements();
  if (base.size() == 0 && writes > 0) reject_index_into_nothing(base.shape(), dim);
  const Op op = make_op(OpKind::Scatter, 3, base.dtype(), base.shape(), DimSet::of(dim), combine);
  Tensor result = writes == 0 ? detach(base) : record(op, {&base, &indices, &values});
  if (tracks(base, values)) note_scatter(result, combine, base, indices, values, dim);
  return result;
}

DType accumulator(ScalarOp combine, DType dtype) {
  if (is_16_bit_float(dtype)) return DType::Float32;
  if (size_of(dtype) >= 4 || combine == ScalarOp::Maximum || combine == ScalarOp::Minimum) return dtype;
  return is_unsigned(dtype) ? DType::UInt32 : DType::Int32;
}

Tensor reduce(ScalarOp combine, const Tensor& x, DimSet dims, DType dtype) {
  require_arithmetic_on({x.dtype(), dtype});
  dtype = accumulator(combine, dtype);
  if (dims.empty()) return cast(x, dtype);
  const Shape shape = with_size(x.shape(), dims, 1);
  Tensor result = x.size() == 0 ? constant(shape, identity_of(combine, dtype), dtype, x.device())
                                : record(make_op(OpKind::Reduce, 1, dtype, shape, dims, combine), {&x});
  if (tracks(x) && is_float(dtype)) note_reduce(result, combine, x, dims);
  return result;
}

Tensor scan(ScalarOp combine, const Tensor& x, int dim, DType dtype) {
  require_arithmetic_on({x.dtype(), dtype});
  dtype = accumulator(combine, dtype);
  Tensor result = record(make_op(OpKind::Scan, 1, dtype, x.shape(), DimSet::of(dim), combine), {&x});
  if (tracks(x) && is_float(dtype)) note_scan(result, combine, x, dim);
  return result;
}

Tensor contract(const Tensor& a, const Tensor& b, DimSet dims, DType dtype) {
  require_arithmetic_on({a.dtype(), b.dtype(), dtype});
  dtype = accumulator(ScalarOp::Add, dtype);
  if (dims.empty()) {
    const Operand left(a);
    const Operand right(b);
    return map(ScalarOp::Multiply, dtype, {&left, &right});
  }
  Shape shape = a.shape();
  broadcast_into(shape, b.shape());
  const bool empty = shape.elements() == 0;
  shape = with_size(shape, dims, 1);
  Tensor result = empty ? constant(shape, 0, dtype, a.device())
                        : record(make_op(OpKind::Contract, 2, dtype, shape, dims), {&a, &b});
  if (tracks(a, b) && is_float(dtype)) note_contract(result, a, b);
  return result;
}

}  // namespace tarry::primitive
