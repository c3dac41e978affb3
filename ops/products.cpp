#include "tarry/products.h"

#include "ops/composing.h"
#include "ops/spare_dims.h"

namespace tarry {
namespace {

/// The batch dimensions of a matrix or a stack of them, widened to `rank`.
Shape batch_dims(const Tensor& x, int rank) {
  const int own = std::max(0, x.ndim() - 2);
  Shape dims = Shape::filled(rank - own, kNewDim);
  for (int dim = 0; dim < own; ++dim) dims.push_back(dim);
  return dims;
}

}  // namespace

Tensor wide_matmul(const Tensor& a, const Tensor& b, DType dtype) {
  const auto refuse = [&] {
    reject(ErrorKind::Value, "shapes {} and {} cannot be multiplied", a.shape(), b.shape());
  };
  if (a.ndim() == 0 || b.ndim() == 0) refuse();
  const int a_k = a.ndim() - 1;
  const int b_k = std::max(0, b.ndim() - 2);
  if (a.shape()[a_k] != b.shape()[b_k]) refuse();
  for (int back = 3; back <= std::min(a.ndim(), b.ndim()); ++back) {
    if (a.shape(-back) != b.shape(-back) && a.shape(-back) != 1 && b.shape(-back) != 1) refuse();
  }

  // [..., rows, k, 1] times [..., 1, k, columns], where a vector brings no rows or no columns.
  const int batch = std::max({a.ndim(), b.ndim(), 2}) - 2;
  if (a.ndim() > 1 && b.ndim() > 1 && !has_spare_dims(batch, 3))
    return with_merged_batch({a, b}, [&](List<Tensor> x) { return wide_matmul(x[0], x[1], dtype); });
  Shape left = batch_dims(a, batch);
  Shape right = batch_dims(b, batch);
  const auto add = [&](std::int64_t a_dim, std::int64_t b_dim) {
    left.push_back(a_dim);
    right.push_back(b_dim);
  };
  if (a.ndim() > 1) add(a_k - 1, kNewDim);
  const DimSet k = DimSet::of(left.rank());
  add(a_k, b_k);
  if (b.ndim() > 1) add(kNewDim, b_k + 1);
  return drop_dims(primitive::contract(arrange(a, left), arrange(b, right), k, dtype), k);
}

Tensor matmul(const Tensor& a, const Tensor& b, CallSite site) {
  const Call call(site, "matmul", a, b);
  const DType dtype = promote(a.dtype(), b.dtype());
  return primitive::cast(wide_matmul(a, b, dtype), dtype);
}

Tensor tensordot(const Tensor& a, const Tensor& b, int count, CallSite site) {
  const Call call(site, "tensordot", a, b);
  if (count < 0 || count > std::min(a.ndim(), b.ndim())) {
    reject(ErrorKind::Value, "shapes {} and {} cannot be summed over {} axes", a.shape(), b.shape(), count);
  }
  const std::span a_sizes(a.shape().begin(), a.shape().end());
  const std::span b_sizes(b.shape().begin(), b.shape().end());
  const Shape summed(a_sizes.last(count));
  if (summed != Shape(b_sizes.first(count))) {
    reject(ErrorKind::Value, "the axes to sum over have sizes {} and {}", summed,
           Shape(b_sizes.first(count)));
  }
  const Shape rows(a_sizes.first(a.ndim() - count));
  const Shape columns(b_sizes.subspan(count));
  check_rank(rows.rank() + columns.rank());
  Shape shape = rows;
  for (const std::int64_t size : columns) shape.push_back(size);
  return primitive::reshape(matmul(primitive::reshape(a, {rows.elements(), summed.elements()}),
                                   primitive::reshape(b, {summed.elements(), columns.elements()})),
                            shape);
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& a_axes, const Shape& b_axes, CallSite site) {
  const Call call(site, "tensordot", a, b);
  const int count = a_axes.rank();
  if (count != b_axes.rank()) reject(ErrorKind::Value, "axes {} and {} do not pair up", a_axes, b_axes);
  Shape last;
  Shape first;
  for (int place = 0; place < count; ++place) {
    last.push_back(place - count);
    first.push_back(place);
  }
  return tensordot(moveaxis(a, a_axes, last), moveaxis(b, b_axes, first), count);
}

Tensor vecdot(const Tensor& a, const Tensor& b, int axis, CallSite site) {
  const Call call(site, "vecdot", a, b);
  const Tensor left = moveaxis(a, axis, -1);
  const Tensor right = moveaxis(b, axis, -1);
  if (left.shape().back() != right.shape().back()) {
    reject(ErrorKind::Value, "shapes {} and {} differ on axis {}", a.shape(), b.shape(), axis);
  }
  const int rank = std::max(a.ndim(), b.ndim());
  const DimSet k = DimSet::of(rank - 1);
  const DType dtype = promote(a.dtype(), b.dtype());
  const Tensor sums =
      primitive::contract(add_dims(left, rank - a.ndim(), 0), add_dims(right, rank - b.ndim(), 0), k, dtype);
  return primitive::cast(drop_dims(sums, k), dtype);
}

Tensor outer(const Tensor& a, const Tensor& b, CallSite site) {
  const Call call(site, "outer", a, b);
  require_rank(a, 1, "each tensor");
  require_rank(b, 1, "each tensor");
  return add_dims(a, 0, 1) * b;
}

Tensor trace(const Tensor& x, std::int64_t offset, CallSite site) {
  const Call call(site, "trace", x);
  return sum(diagonal(x, offset), -1);
}

}  // namespace tarry
