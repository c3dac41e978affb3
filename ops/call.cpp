#include "ops/call.h"

namespace tarry {

void check_shape(const Shape& shape) {
  std::int64_t bytes = sizeof(std::int64_t);
  for (const std::int64_t size : shape) {
    if (size < 0) reject(ErrorKind::Value, "shape {} has a negative size", shape);
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      reject(ErrorKind::Value, "shape {} has too many elements", shape);
    }
  }
}

void check_rank(std::int64_t rank) {
  if (rank > kMaxRank)
    reject(ErrorKind::Value, "this takes {} dimensions, and the limit is {}", rank, kMaxRank);
}

void require_rank(const Tensor& x, int rank, const char* what) {
  if (x.ndim() != rank)
    reject(ErrorKind::Value, "{} must have rank {}, but has shape {}", what, rank, x.shape());
}

void require_min_rank(const Tensor& x, int rank, const char* what) {
  if (x.ndim() < rank) {
    reject(ErrorKind::Value, "{} must have rank {} or more, but has shape {}", what, rank, x.shape());
  }
}

void require_integer(const Tensor& x, const char* what) {
  if (!is_integer(x.dtype())) reject(ErrorKind::Type, "{} must be integers, not {}", what, x.dtype());
}

void require_known(DType dtype) {
  if (static_cast<int>(dtype) >= kDTypeCount)
    reject(ErrorKind::Type, "{} is no dtype", static_cast<int>(dtype));
}

void require_float(DType dtype) {
  require_known(dtype);
  if (!is_float(dtype)) reject(ErrorKind::Type, "needs a float dtype, not {}", dtype);
}

void reject_storage_only(DType dtype) {
  reject(ErrorKind::Type, "{} is only for storage; compute in a wider dtype, and convert with astype", dtype);
}

void require_at_least(std::int64_t value, std::int64_t least, const char* what) {
  if (value < least) reject(ErrorKind::Value, "{} must be at least {}, not {}", what, least, value);
}

void require_broadcasts_to(const Shape& from, const Shape& to) {
  const int added = to.rank() - from.rank();
  bool fits = added >= 0;
  for (int dim = 0; fits && dim < from.rank(); ++dim) fits = from[dim] == 1 || from[dim] == to[added + dim];
  if (!fits) reject(ErrorKind::Value, "shape {} does not broadcast to {}", from, to);
}

int dim_of(std::int64_t axis, const Shape& shape, int added) {
  const int rank = shape.rank() + added;
  check_rank(rank);
  if (axis < -rank || axis >= rank)
    reject(ErrorKind::Index, "axis {} is out of range for shape {}", axis, shape);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape dim_list(const Axes& axes, const Shape& shape, int added) {
  Shape dims;
  if (!axes.list()) {
    while (dims.rank() < shape.rank()) dims.push_back(dims.rank());
    return dims;
  }
  for (const std::int64_t axis : *axes.list()) {
    const int dim = dim_of(axis, shape, added);
    if (std::ranges::count(dims, dim) > 0)
      reject(ErrorKind::Value, "axes {} name axis {} twice", *axes.list(), dim);
    dims.push_back(dim);
  }
  return dims;
}

DimSet dim_set(const Axes& axes, const Shape& shape, int added) {
  DimSet dims;
  for (const std::int64_t dim : dim_list(axes, shape, added)) dims.add(static_cast<int>(dim));
  return dims;
}

std::int64_t add_sizes(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) reject(ErrorKind::Value, "the size {} + {} is too large", a, b);
  return sum;
}

std::int64_t multiply_sizes(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) reject(ErrorKind::Value, "the size {} * {} is too large", a, b);
  return product;
}

DType promote(DType a, DType b) {
  try {
    return a == b ? a : result_type(a, b);
  } catch (const Error& error) {
    throw error_at(Call::site(), error.kind(), error.what());
  }
}

std::uint64_t bits_in(Scalar number, DType dtype) {
  require_known(dtype);
  if (is_integer(dtype) && !number.fits(dtype)) {
    const std::string text = is_unsigned(number.dtype()) ? std::to_string(number.bits_as(DType::UInt64))
                                                         : std::to_string(number.to_int64());
    reject(ErrorKind::Value, "{} is out of range for {}", text, dtype);
  }
  return number.bits_as(dtype);
}

}  // namespace tarry
