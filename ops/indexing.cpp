// Gathers and scatters.

#include "tarry/indexing.h"

#include "graph/immediate.h"
#include "kernels/true_places.h"
#include "ops/composing.h"
#include "streams/record_call.h"

namespace tarry {
namespace {

void require_same_rank(const Tensor& x, const Tensor& indices) {
  require_integer(indices, "the indices");
  if (indices.ndim() != x.ndim()) {
    reject(ErrorKind::Value, "indices of shape {} need the rank of shape {}", indices.shape(), x.shape());
  }
}

ScalarOp combiner(ScatterMode mode) {
  switch (mode) {
    case ScatterMode::Assign: return kAssign;
    case ScatterMode::Add: return ScalarOp::Add;
    case ScatterMode::Multiply: return ScalarOp::Multiply;
    case ScatterMode::Min: return ScalarOp::Minimum;
    case ScatterMode::Max: return ScalarOp::Maximum;
  }
  reject(ErrorKind::Value, "there is no scatter mode {}", static_cast<int>(mode));
}

/// A number that is combined with 16-bit floats stays a float32, as in any arithmetic.
Tensor scattered(const Operand& values, ScalarOp combine, const Tensor& x) {
  const bool is_arithmetic = values.tensor() == nullptr && combine != kAssign;
  return to_tensor(values, is_arithmetic ? immediate_dtype(combine, x.dtype()) : x.dtype(), x.device());
}

}  // namespace

Tensor true_places(const Tensor& mask) {
  if (mask.size() == 0) return zeros({0}, DType::Int64, mask.device());
  const Tensor dense = contiguous(mask);
  const auto count = primitive::reduce(ScalarOp::Add, dense, DimSet::below(mask.ndim()), DType::Int64)
                         .item<std::int64_t>(Call::site());
  if (count == 0) return zeros({0}, DType::Int64, mask.device());
  if (mask.device() == Device::cpu())
    return record_call(true_places_function(), {&dense, 1}, TensorType{{count}, DType::Int64}, {},
                       Call::site());
  // Stream compaction: a prefix sum gives each true element its slot. The false ones share a spare last slot.
  const Tensor flat = flatten(dense);
  const Tensor ranks = where(flat, cumulative_sum(flat) - 1, count);
  return range_of(scatter(zeros({count + 1}, DType::Int64, mask.device()), ranks, positions(flat, 0)), 0, 0,
                  count);
}

Shape shape_of_take(const Shape& source, const Shape& indices, int dim) {
  check_rank(source.rank() - 1 + indices.rank());
  Shape shape = source;
  shape.erase(dim);
  for (const std::int64_t size : indices) shape.insert(dim++, size);
  return shape;
}

Tensor put(ScalarOp combine, const Tensor& base, const Tensor& indices, const Tensor& values, int dim) {
  const Tensor each = broadcast_to(values, shape_of_take(base.shape(), indices.shape(), dim));
  const Tensor merged =
      indices.ndim() == 0 ? expand_dims(each, dim) : flatten(each, dim, dim + indices.ndim() - 1);
  return primitive::scatter(combine, base, add_dims(flatten(indices), dim, base.ndim() - 1 - dim), merged,
                            dim);
}

Tensor take(const Tensor& x, const Tensor& indices, std::optional<int> axis, CallSite site) {
  const Call call(site, "take", x, indices);
  if (!axis) return take(flatten(x), indices, 0);
  require_integer(indices, "the indices");
  const int dim = dim_of(*axis, x.shape());
  if (indices.ndim() == 0) return drop_dims(take(x, flatten(indices), dim), DimSet::of(dim));
  // The indices are flattened. Broadcasting `x` over their leading axes instead would make the gradient hold
  // a copy of `x` for each position along them.
  if (indices.ndim() > 1) {
    return primitive::reshape(take(x, flatten(indices), dim), shape_of_take(x.shape(), indices.shape(), dim));
  }
  return primitive::gather(x, add_dims(indices, dim, x.ndim() - 1 - dim), dim);
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis, CallSite site) {
  const Call call(site, "take_along_axis", x, indices);
  require_same_rank(x, indices);
  return primitive::gather(x, indices, dim_of(axis, x.shape()));
}

Tensor scatter(const Tensor& x, const Tensor& indices, const Operand& values, int axis, ScatterMode mode,
               CallSite site) {
  const Call call(site, "scatter", x, indices);
  require_same_rank(x, indices);
  const int dim = dim_of(axis, x.shape());
  Shape written = x.shape();
  written[dim] = indices.shape()[dim];
  require_broadcasts_to(indices.shape(), written);
  return primitive::scatter(combiner(mode), x, indices,
                            broadcast_to(scattered(values, combiner(mode), x), written), dim);
}

Tensor index_add(const Tensor& x, const Tensor& indices, const Operand& values, int axis, CallSite site) {
  const Call call(site, "index_add", x, indices);
  require_integer(indices, "the indices");
  return put(ScalarOp::Add, x, indices, scattered(values, ScalarOp::Add, x), dim_of(axis, x.shape()));
}

Tensor bincount(const Tensor& x, const Tensor& weights, std::int64_t min_length, CallSite site) {
  const Call call(site, "bincount", x);
  require_rank(x, 1);
  require_integer(x, "the values");
  require_at_least(min_length, 0, "the least length");
  std::int64_t length = min_length;
  if (x.size() > 0) {
    // Seen as unsigned, a negative value is the largest.
    const Tensor largest = max(bitcast(astype(x, DType::Int64), DType::UInt64));
    const auto last = static_cast<std::int64_t>(largest.item<std::uint64_t>(Call::site()));
    require_at_least(last, 0, "each value");
    length = std::max(length, add_sizes(last, 1));
  }
  if (!weights.defined()) return index_add(zeros({length}, DType::Int64, x.device()), x, 1);
  return index_add(zeros({length}, floating(weights.dtype()), x.device()), x, weights);
}

std::vector<Tensor> nonzero(const Tensor& x, CallSite site) {
  const Call call(site, "nonzero", x);
  require_min_rank(x, 1);
  Tensor rest = true_places(astype(x, DType::Bool));
  std::vector<Tensor> indices(x.ndim());
  for (int dim = x.ndim() - 1; dim > 0; --dim) {
    const Tensor outer = quotient(rest, x.shape()[dim]);
    indices[dim] = rest - outer * x.shape()[dim];
    rest = outer;
  }
  indices[0] = rest;
  return indices;
}

}  // namespace tarry
