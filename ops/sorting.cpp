#include "tarry/sorting.h"

#include <bit>

#include "kernels/sort.h"
#include "ops/composing.h"
#include "streams/record_call.h"
#include "tarry/indexing.h"

namespace tarry {
namespace {

/// A search that compares so many pairs takes about as long as recording a binary one.
constexpr std::int64_t kMostComparedPairs = 1 << 16;

/// The first `count` values or indices of the sorted order along `dim`, or both. They have no gradient.
TopK order(const Tensor& x, int dim, std::int64_t count, SortOptions options) {
  require_arithmetic(x.dtype());
  const Tensor rows = moveaxis(detach(x), dim, -1);
  Shape shape = rows.shape();
  shape[shape.rank() - 1] = count;
  const std::array<TensorType, 2> both{{{shape, x.dtype()}, {shape, DType::Int64}}};
  const std::span types(both.begin() + (options.values ? 0 : 1), both.end() - (options.indices ? 0 : 1));
  const std::vector<Tensor> results =
      record_call(sort_function(), {&rows, 1}, types, CallOptions{options.to_attributes()}, Call::site());
  return {options.values ? moveaxis(results.front(), -1, dim) : Tensor(),
          options.indices ? moveaxis(results.back(), -1, dim) : Tensor()};
}

/// Whether the sort itself can give the values. Otherwise they are gathered, which has a gradient.
bool sort_gives_values(const Tensor& x) { return x.device() == Device::cpu() && !tracks(x); }

TopK values_and_indices(const Tensor& x, int dim, std::int64_t count, bool descending) {
  TopK sorted = order(x, dim, count, {descending, sort_gives_values(x), /*indices=*/true});
  if (!sorted.values.defined()) sorted.values = take_along_axis(x, sorted.indices, dim);
  return sorted;
}

/// Whether each element of a sorted vector differs from the one before.
Tensor starts_run(const Tensor& sorted) {
  Tensor first = ones(sorted.shape(), DType::Bool, sorted.device());
  if (sorted.size() < 2) return first;
  const std::int64_t rest = sorted.size() - 1;
  return primitive::update(first, range_of(sorted, 0, 1, rest) != range_of(sorted, 0, 0, rest),
                           Selection::along(sorted.shape(), 0, 1, rest));
}

Tensor run_lengths(const Tensor& starts, std::int64_t total) {
  if (total == 0) return starts;
  const std::int64_t rest = starts.size() - 1;
  const Selection all_but_last = Selection::along(starts.shape(), 0, 0, rest);
  return primitive::surround(range_of(starts, 0, 1, rest), all_but_last, total) - starts;
}

/// Where each wanted value belongs among the keys, by comparing it with all of them. NaN is the largest.
Tensor count_passed(const Tensor& keys, const Tensor& wanted, Side side) {
  const auto count = [](const Tensor& passed) {
    return primitive::cast(primitive::reduce(ScalarOp::Add, passed, DimSet::of(0), DType::Int32),
                           DType::Int64);
  };
  const Tensor column = add_dims(keys, 0, 1);
  Tensor passed = count(side == Side::Right ? column <= wanted : column < wanted);
  if (!is_float(wanted.dtype())) return passed;
  return side == Side::Right ? where(isnan(wanted), keys.size(), passed)
                             : where(isnan(wanted), count(equal(keys, keys)), passed);
}

/// The same by a binary search, unrolled.
Tensor bisect(const Tensor& keys, const Tensor& wanted, Side side) {
  const bool has_nan = is_float(keys.dtype()) || is_float(wanted.dtype());
  const Tensor wants_nan = has_nan ? isnan(wanted) : Tensor();
  const auto is_passed = [&](const Tensor& key) {
    if (side == Side::Right) return has_nan ? (key <= wanted) | wants_nan : key <= wanted;
    return has_nan ? where(wants_nan, equal(key, key), key < wanted) : key < wanted;
  };

  // Its steps come in eights, so that few lengths need a kernel of their own.
  const auto steps = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(keys.size())) + 7) / 8 * 8;
  Tensor last_passed = full_like(wanted, -1, DType::Int64);
  for (int bit = steps - 1; bit >= 0; --bit) {
    const Tensor probe = minimum(last_passed + (std::int64_t{1} << std::min(bit, 61)), keys.size() - 1);
    last_passed = where(is_passed(primitive::gather(keys, probe, 0)), probe, last_passed);
  }
  return last_passed + 1;
}

}  // namespace

Tensor argsort(const Tensor& x, int axis, bool descending, CallSite site) {
  const Call call(site, "argsort", x);
  const int dim = dim_of(axis, x.shape());
  return order(x, dim, x.shape()[dim], {.descending = descending, .indices = true}).indices;
}

Tensor sort(const Tensor& x, int axis, bool descending, CallSite site) {
  const Call call(site, "sort", x);
  const int dim = dim_of(axis, x.shape());
  // The CPU's quicksort takes nothing narrower than 16 bits, so bytes are sorted with their indices.
  if (!sort_gives_values(x) || size_of(x.dtype()) == 1)
    return values_and_indices(x, dim, x.shape()[dim], descending).values;
  return order(x, dim, x.shape()[dim], {.descending = descending, .values = true}).values;
}

TopK topk(const Tensor& x, std::int64_t k, int axis, bool largest, CallSite site) {
  const Call call(site, "topk", x);
  const int dim = dim_of(axis, x.shape());
  if (k < 0 || k > x.shape()[dim])
    reject(ErrorKind::Value, "axis {} of shape {} has no top {}", axis, x.shape(), k);
  return values_and_indices(x, dim, k, largest);
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, Side side, const Tensor& sorter,
                    CallSite site) {
  const Call call(site, "searchsorted", sorted, values);
  require_known(side, Side::Right, "side");
  require_rank(sorted, 1, "the sorted tensor");
  if (sorter.defined() && sorter.shape() != sorted.shape()) {
    reject(ErrorKind::Value, "the sorter has shape {}, and the tensor {}", sorter.shape(), sorted.shape());
  }
  const Tensor keys = sorter.defined() ? take(detach(sorted), sorter) : detach(sorted);
  const Tensor wanted = flatten(values);
  const bool is_small = keys.size() <= kMostComparedPairs / std::max<std::int64_t>(1, wanted.size());
  return primitive::reshape(is_small ? count_passed(keys, wanted, side) : bisect(keys, wanted, side),
                            values.shape());
}

Tensor unique_values(const Tensor& x, CallSite site) {
  const Call call(site, "unique_values", x);
  const Tensor sorted = sort(flatten(x));
  return take(sorted, true_places(starts_run(sorted)));
}

UniqueCounts unique_counts(const Tensor& x, CallSite site) {
  const Call call(site, "unique_counts", x);
  const Tensor sorted = sort(flatten(x));
  const Tensor starts = true_places(starts_run(sorted));
  return {take(sorted, starts), run_lengths(starts, x.size())};
}

Unique unique_all(const Tensor& x, CallSite site) {
  const Call call(site, "unique_all", x);
  const auto [sorted, sorter] = values_and_indices(flatten(x), 0, x.size(), /*descending=*/false);
  const Tensor is_start = starts_run(sorted);
  const Tensor starts = true_places(is_start);
  return {.values = take(sorted, starts),
          .indices = take(sorter, starts),
          .inverse_indices =
              reshape(scatter(zeros_like(sorter), sorter, cumulative_sum(is_start) - 1), x.shape()),
          .counts = run_lengths(starts, x.size())};
}

}  // namespace tarry
