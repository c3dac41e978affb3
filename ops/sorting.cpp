#include "tarry/sorting.h"

#include <bit>

#include "kernels/sort.h"
#include "ops/composing.h"
#include "streams/record.h"
#include "tarry/indexing.h"

namespace tarry {
namespace {

/// The first `count` indices of the sorted order along `dim`.
Tensor order(const Tensor& x, int dim, std::int64_t count, bool descending) {
  const Tensor rows = moveaxis(detach(x), dim, -1);
  Shape shape = rows.shape();
  shape[shape.rank() - 1] = count;
  const Tensor indices = shape.elements() == 0 ? zeros(shape, DType::Int64, x.device())
                                               : record_call(sort_routine(descending), {&rows, 1}, shape,
                                                             DType::Int64, Call::site());
  return moveaxis(indices, -1, dim);
}

Tensor sorts_before(const Tensor& a, const Tensor& b) {
  return is_float(a.dtype()) || is_float(b.dtype()) ? (a < b) | (isnan(a) < isnan(b)) : a < b;
}

}  // namespace

Tensor argsort(const Tensor& x, int axis, bool descending, CallSite site) {
  const Call call(site, "argsort", x);
  const int dim = dim_of(axis, x.shape());
  return order(x, dim, x.shape()[dim], descending);
}

Tensor sort(const Tensor& x, int axis, bool descending, CallSite site) {
  const Call call(site, "sort", x);
  return take_along_axis(x, argsort(x, axis, descending), axis);
}

TopK topk(const Tensor& x, std::int64_t k, int axis, bool largest, CallSite site) {
  const Call call(site, "topk", x);
  const int dim = dim_of(axis, x.shape());
  if (k < 0 || k > x.shape()[dim])
    reject(ErrorKind::Value, "axis {} of shape {} has no top {}", axis, x.shape(), k);
  const Tensor indices = order(x, dim, k, largest);
  return {take_along_axis(x, indices, dim), indices};
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, Side side, const Tensor& sorter,
                    CallSite site) {
  const Call call(site, "searchsorted", sorted, values);
  require_rank(sorted, 1, "the sorted tensor");
  if (sorter.defined() && sorter.shape() != sorted.shape()) {
    reject(ErrorKind::Value, "the sorter has shape {}, and the tensor {}", sorter.shape(), sorted.shape());
  }
  const Tensor keys = sorter.defined() ? take(detach(sorted), sorter) : detach(sorted);
  const Tensor wanted = flatten(values);
  const auto count = static_cast<std::uint64_t>(keys.size());

  // A binary search, unrolled. Its steps come in eights, so that few lengths need a kernel of their own.
  Tensor passed = zeros_like(wanted, DType::Int64);
  for (int bit = (static_cast<int>(std::bit_width(count)) + 7) / 8 * 8 - 1; bit >= 0; --bit) {
    const Tensor probe = minimum(passed + (std::int64_t{1} << std::min(bit, 61)), count);
    const Tensor key = take(keys, probe - 1);
    passed = side == Side::Left ? where(sorts_before(key, wanted), probe, passed)
                                : where(sorts_before(wanted, key), passed, probe);
  }
  return primitive::reshape(passed, values.shape());
}

Unique unique_all(const Tensor& x, CallSite site) {
  const Call call(site, "unique_all", x);
  const Tensor elements = flatten(x);
  const Tensor sorter = argsort(elements);
  const Tensor sorted = take(elements, sorter);
  const Tensor is_first = (sorted != roll(sorted, {1}, 0)) | (positions(sorted, 0) == 0);
  const Tensor firsts = nonzero(is_first)[0];
  return {.values = take(sorted, firsts),
          .indices = take(sorter, firsts),
          .inverse_indices =
              reshape(scatter(zeros_like(sorter), sorter, cumulative_sum(is_first) - 1), x.shape()),
          .counts = diff(firsts, 0, 1, {}, full({}, x.size(), DType::Int64, x.device()))};
}

}  // namespace tarry
