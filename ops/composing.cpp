#include "ops/composing.h"

#include "streams/storage.h"
#include "tarry/dtype_info.h"

namespace tarry {

DType common_dtype(const Operand& a, const Operand& b) {
  const auto dtype_in = [](const Operand& operand) {
    const Tensor& tensor = *operand.tensor();
    return (tensor.defined() ? *Handle::node(tensor) : Handle::node(tensor, Call::site())).dtype;
  };
  if (a.tensor() == nullptr)
    return result_type(b.tensor() != nullptr ? dtype_in(b) : b.number().dtype(), a.number());
  return b.tensor() != nullptr ? promote(dtype_in(a), dtype_in(b)) : result_type(dtype_in(a), b.number());
}

Tensor to_tensor(const Operand& operand, DType dtype, Device device) {
  return operand.tensor() != nullptr ? astype(*operand.tensor(), dtype)
                                     : primitive::constant({}, operand.number(), dtype, device);
}

Tensor arrange(const Tensor& x, const Shape& dims) {
  Selection selection(x.shape());
  for (const std::int64_t dim : dims)
    dim == kNewDim ? selection.broadcast() : selection.keep(static_cast<int>(dim));
  return primitive::view(x, selection);
}

Tensor drop_dims(const Tensor& x, DimSet dims) {
  Selection selection(x.shape());
  for (const int dim : DimSet::below(x.ndim()) - dims) selection.keep(dim);
  return primitive::view(x, selection);
}

Tensor add_dims(const Tensor& x, int before, int after) {
  Selection selection(x.shape());
  for (int added = 0; added < before; ++added) selection.broadcast();
  selection.keep(0, x.ndim());
  for (int added = 0; added < after; ++added) selection.broadcast();
  return primitive::view(x, selection);
}

Tensor range_of(const Tensor& x, int dim, std::int64_t start, std::int64_t count, std::int64_t step) {
  return primitive::view(x, Selection::along(x.shape(), dim, start, count, step));
}

Tensor split_dim(const Tensor& x, int dim, std::int64_t outer, std::int64_t inner) {
  check_rank(x.ndim() + 1);
  Shape shape = x.shape();
  shape[dim] = inner;
  shape.insert(dim, outer);
  return primitive::reshape(x, shape);
}

Tensor positions(const Tensor& x, int dim) {
  return add_dims(primitive::iota(x.shape()[dim], x.device()), dim, x.ndim() - 1 - dim);
}

std::int64_t count_over(const Shape& shape, DimSet dims) {
  std::int64_t count = 1;
  for (const int dim : dims) count *= shape[dim];
  return count;
}

Tensor mean_over(const Tensor& x, DimSet dims) {
  return primitive::reduce(ScalarOp::Add, x, dims, working(x.dtype())) / count_over(x.shape(), dims);
}

Tensor index_table(const Shape& shape, Device device, const std::function<void(std::int64_t*)>& fill) {
  check_shape(shape);
  const Tensor table = from_host(shape, DType::Int64, Call::site(),
                                 [&](std::byte* data) { fill(reinterpret_cast<std::int64_t*>(data)); });
  return device == Device::cpu() ? table : transfer(table, device, Call::site());
}

}  // namespace tarry
