#include "tarry/reductions.h"

#include <bit>
#include <limits>

#include "ops/composing.h"
#include "ops/spare_dims.h"
#include "ops/statistics.h"

namespace tarry {
namespace {

using enum ScalarOp;

DType sum_dtype(DType dtype) {
  return is_float(dtype) ? dtype : is_unsigned(dtype) ? DType::UInt64 : DType::Int64;
}

Tensor reduce_as(ScalarOp combine, const Tensor& x, DimSet dims, DType dtype) {
  return primitive::cast(primitive::reduce(combine, x, dims, dtype), dtype);
}

Tensor extreme(ScalarOp combine, const Tensor& x, DimSet dims) {
  if (count_over(x.shape(), dims) == 0)
    reject(ErrorKind::Value, "an axis to reduce is empty in shape {}", x.shape());
  return reduce_as(combine, x, dims, x.dtype());
}

Tensor place_of_extreme(ScalarOp combine, const Tensor& tracked, DimSet dims) {
  const Tensor x = detach(tracked);
  Tensor found = x == extreme(combine, x, dims);
  if (is_float(x.dtype())) found = found | isnan(x);
  Tensor place;
  for (const int dim : dims)
    place = place.defined() ? place * x.shape()[dim] + positions(x, dim) : positions(x, dim);
  if (!place.defined()) return zeros_like(x, DType::Int64);
  // A vector holds twice as many int32, and AVX2 has no minimum of int64.
  const std::int64_t count = count_over(x.shape(), dims);
  const DType dtype = count <= std::numeric_limits<std::int32_t>::max() ? DType::Int32 : DType::Int64;
  return astype(primitive::reduce(Minimum, where(found, astype(place, dtype), count), dims, dtype),
                DType::Int64);
}

Tensor running(ScalarOp combine, const Tensor& x, std::optional<int> axis, std::optional<DType> dtype,
               bool include_initial) {
  if (!axis && x.ndim() > 1) reject(ErrorKind::Value, "needs an axis for shape {}", x.shape());
  const Tensor terms = astype(axis ? x : flatten(x), dtype.value_or(x.dtype()));
  const int dim = dim_of(axis.value_or(0), terms.shape());
  const DType result_dtype = dtype.value_or(sum_dtype(x.dtype()));
  Tensor result = primitive::cast(primitive::scan(combine, terms, dim, result_dtype), result_dtype);
  if (!include_initial) return result;
  Shape longer = result.shape();
  const std::int64_t count = longer[dim]++;
  return primitive::surround(result, Selection::along(longer, dim, 1, count),
                             identity_of(combine, result_dtype));
}

/// The bodies of the ops in the table.
namespace define {

Tensor all(const Tensor& x, DimSet dims) {
  return reduce_as(Minimum, astype(x, DType::Bool), dims, DType::Bool);
}
Tensor any(const Tensor& x, DimSet dims) {
  return reduce_as(Maximum, astype(x, DType::Bool), dims, DType::Bool);
}
Tensor count_nonzero(const Tensor& x, DimSet dims) {
  return reduce_as(Add, astype(x, DType::Bool), dims, DType::Int64);
}
Tensor max(const Tensor& x, DimSet dims) { return extreme(Maximum, x, dims); }
Tensor min(const Tensor& x, DimSet dims) { return extreme(Minimum, x, dims); }
Tensor argmax(const Tensor& x, DimSet dims) { return place_of_extreme(Maximum, x, dims); }
Tensor argmin(const Tensor& x, DimSet dims) { return place_of_extreme(Minimum, x, dims); }
Tensor sum(const Tensor& x, DimSet dims) { return reduce_as(Add, x, dims, sum_dtype(x.dtype())); }
Tensor prod(const Tensor& x, DimSet dims) { return reduce_as(Multiply, x, dims, sum_dtype(x.dtype())); }
Tensor mean(const Tensor& x, DimSet dims) { return narrow(mean_over(x, dims), x); }
Tensor nansum(const Tensor& x, DimSet dims) {
  return sum(is_float(x.dtype()) ? where(isnan(x), 0, x) : x, dims);
}

Tensor logsumexp(const Tensor& x, DimSet dims) {
  const Tensor values = widen(detach(x));
  const Tensor largest = primitive::reduce(Maximum, values, dims, values.dtype());
  const Tensor shift = where(isinf(largest), 0, largest);
  // Adding a large shift rounds the logarithm away, so the VJP takes the logarithm from before the addition.
  const auto vjp = [x, shift](const Flow& flow) {
    return flow.grad * exp(widen(x) - shift - where(flow.result == -kInfinity, 0, flow.result));
  };
  return narrow(with_gradient(log(sum(exp(values - shift), dims)), {&x}, vjp, Keep::Result) + shift, x);
}

}  // namespace define
}  // namespace

#define TARRY_DEFINE(name)                                                       \
  Tensor name(const Tensor& x, const Axes& axes, bool keepdims, CallSite site) { \
    const Call call(site, #name, x);                                             \
    return over(x, axes, keepdims, define::name);                                \
  }
TARRY_REDUCTIONS(TARRY_DEFINE)
#undef TARRY_DEFINE

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims, DType dtype, CallSite site) {
  const Call call(site, "sum", x);
  return over(astype(x, dtype), axes, keepdims,
              [&](const Tensor& terms, DimSet dims) { return reduce_as(Add, terms, dims, dtype); });
}

Tensor prod(const Tensor& x, const Axes& axes, bool keepdims, DType dtype, CallSite site) {
  const Call call(site, "prod", x);
  return over(astype(x, dtype), axes, keepdims,
              [&](const Tensor& terms, DimSet dims) { return reduce_as(Multiply, terms, dims, dtype); });
}

Tensor sum_to_shape(const Tensor& x, const Shape& shape, CallSite site) {
  const Call call(site, "sum_to_shape", x);
  check_shape(shape);
  const auto refuse = [&] { reject(ErrorKind::Value, "shape {} cannot be summed to {}", x.shape(), shape); };
  if (x.ndim() < shape.rank()) refuse();
  const DType dtype = sum_dtype(x.dtype());
  // Each axis that shrinks is split into [target, run], and one reduction sums all the runs.
  DimSet dims = DimSet::below(x.ndim() - shape.rank());
  Tensor runs = x;
  for (int own = 0; own < shape.rank(); ++own) {
    const int dim = runs.ndim() - shape.rank() + own;
    const std::int64_t size = runs.shape()[dim];
    const std::int64_t target = shape[own];
    if (size == target) continue;
    if (target == 0 || size % target != 0) refuse();
    if (has_spare_dims(runs.ndim(), 1)) {
      runs = split_dim(runs, dim, target, size / target);
      dims.add(dim + 1);
    } else {
      runs = with_merged_sides(runs, dim, [&](const Tensor& y) {
        return squeeze(primitive::reduce(Add, split_dim(y, 1, target, size / target), DimSet::of(2), dtype),
                       2);
      });
    }
  }
  return drop_dims(reduce_as(Add, runs, dims, dtype), dims);
}

Tensor cumulative_sum(const Tensor& x, std::optional<int> axis, std::optional<DType> dtype,
                      bool include_initial, CallSite site) {
  const Call call(site, "cumulative_sum", x);
  return running(Add, x, axis, dtype, include_initial);
}

Tensor cumulative_prod(const Tensor& x, std::optional<int> axis, std::optional<DType> dtype,
                       bool include_initial, CallSite site) {
  const Call call(site, "cumulative_prod", x);
  return running(Multiply, x, axis, dtype, include_initial);
}

Tensor cummax(const Tensor& x, int axis, CallSite site) {
  const Call call(site, "cummax", x);
  return running(Maximum, x, axis, x.dtype(), false);
}

Tensor cummin(const Tensor& x, int axis, CallSite site) {
  const Call call(site, "cummin", x);
  return running(Minimum, x, axis, x.dtype(), false);
}

Tensor logcumsumexp(const Tensor& x, int axis, CallSite site) {
  const Call call(site, "logcumsumexp", x);
  const int dim = dim_of(axis, x.shape());
  // No one shift suits every prefix, so this is Hillis and Steele's scan by `logaddexp`: each step doubles
  // the run that an element sums. The steps come in fours, so that few lengths need a plan of their own.
  const auto last = static_cast<std::uint64_t>(std::max<std::int64_t>(x.shape()[dim] - 1, 0));
  const int steps = (static_cast<int>(std::bit_width(last)) + 3) / 4 * 4;
  const Tensor place = positions(x, dim);
  Tensor sums = widen(x);
  for (int step = 0; step < steps; ++step) {
    const Tensor earlier = place - (std::int64_t{1} << step);
    sums = where(earlier < 0, sums, logaddexp(sums, primitive::gather(sums, maximum(earlier, 0), dim)));
  }
  return narrow(sums, x);
}

Tensor diff(const Tensor& x, int axis, std::int64_t n, const Tensor& prepend, const Tensor& append,
            CallSite site) {
  const Call call(site, "diff", x);
  const int dim = dim_of(axis, x.shape());
  require_at_least(n, 0, "n");
  Shape layer = x.shape();
  layer[dim] = 1;
  std::vector<Tensor> parts;
  for (const Tensor* part : {&prepend, &x, &append}) {
    if (part->defined()) parts.push_back(part->ndim() == 0 ? broadcast_to(*part, layer) : *part);
  }
  Tensor result = parts.size() > 1 ? concat(parts, dim) : unchanged(x);
  for (std::int64_t count = result.shape()[dim] - 1; n > 0 && count >= 0; --n, --count) {
    const Tensor later = range_of(result, dim, 1, count);
    const Tensor earlier = range_of(result, dim, 0, count);
    result = result.dtype() == DType::Bool ? later != earlier : later - earlier;
  }
  return result;
}

}  // namespace tarry
