#include "ops/nn/pooling.h"

#include <numeric>
#include <utility>

#include "graph/rounding.h"
#include "ops/composing.h"
#include "ops/spare_dims.h"

namespace tarry::nn {
namespace {

enum class Pooling : bool { Average, Max };

/// How many elements each window of an average counts.
Tensor divisors(const Tensor& x, const Windows& windows, bool count_include_pad) {
  Shape counted = last_sizes(x, windows.axes());
  Windows outside = windows;
  for (int axis = 0; count_include_pad && axis < windows.axes(); ++axis)
    counted[axis] += std::exchange(outside.before[axis], 0) + std::exchange(outside.after[axis], 0);
  return sum(outside.of(ones(counted, working(x.dtype()), x.device()), 0), windows.inner_axes());
}

Tensor pool(Pooling pooling, int axes, const Tensor& x, const Shape& size, const PoolOptions& options) {
  require_min_rank(x, axes);
  if (!has_spare_dims(x.ndim(), axes))
    return with_merged_batch({x}, [&](List<Tensor> y) { return pool(pooling, axes, y[0], size, options); });
  Windows windows(axes, size, options.stride.value_or(size), options.dilation);
  windows.set_padding(options.padding, x);
  windows.require_narrow_padding();
  if (options.ceil_mode) windows.keep_partial_window(x);
  return pooling == Pooling::Max ? max_pool(x, windows) : average_pool(x, windows, options.count_include_pad);
}

/// Window `i` of `count` runs from `floor(i * length / count)` to `ceil((i + 1) * length / count)`.
Tensor pool_unevenly(Pooling pooling, const Tensor& x, int dim, std::int64_t count) {
  if (!has_spare_dims(x.ndim(), 1))
    return with_merged_sides(x, dim, [&](const Tensor& y) { return pool_unevenly(pooling, y, 1, count); });
  const std::int64_t length = x.shape(dim);
  multiply_sizes(length + 1, count);
  const auto start = [&](std::int64_t window) { return window * length / count; };
  const auto size = [&](std::int64_t window) {
    return divide_up((window + 1) * length, count) - start(window);
  };
  // Short windows are padded with the index -1, which is valid to gather, and is then masked out.
  const std::int64_t widest = length / count + 2;
  const Tensor places = index_table({count * widest}, x.device(), [&](std::int64_t* next) {
    for (std::int64_t window = 0; window < count; ++window, next += widest) {
      std::fill_n(next, widest, -1);
      std::iota(next, next + size(window), start(window));
    }
  });
  const Tensor along = add_dims(places, dim, x.ndim() - 1 - dim);
  const Scalar neutral = pooling == Pooling::Max ? lowest(x.dtype()) : 0;
  const Tensor values =
      split_dim(where(along >= 0, primitive::gather(x, along, dim), neutral), dim, count, widest);
  if (pooling == Pooling::Max) return max(values, dim + 1);
  Shape beside = Shape::filled(x.ndim() - dim, 1);
  beside[0] = count;
  return sum(values, dim + 1) / index_table(beside, x.device(), [&](std::int64_t* sizes) {
           for (std::int64_t window = 0; window < count; ++window) sizes[window] = size(window);
         });
}

Tensor pool_to(Pooling pooling, int axes, const Tensor& x, const Shape& extent) {
  require_min_rank(x, axes);
  const Shape counts = for_each_axis(extent, axes, 1, "the size");
  const int first = x.ndim() - axes;
  Shape window;
  for (int axis = 0; axis < axes; ++axis) {
    require_at_least(x.shape(first + axis), 1, "the size of a pooled axis");
    if (x.shape(first + axis) % counts[axis] == 0) window.push_back(x.shape(first + axis) / counts[axis]);
  }
  if (window.rank() == axes) return pool(pooling, axes, x, window, {});
  Tensor y = pooling == Pooling::Max ? x : widen(x);
  for (int axis = 0; axis < axes; ++axis) y = pool_unevenly(pooling, y, first + axis, counts[axis]);
  return pooling == Pooling::Max ? y : narrow(y, x);
}

}  // namespace

Tensor max_pool(const Tensor& x, const Windows& windows) {
  return max(windows.of(x, lowest(x.dtype())), windows.inner_axes());
}

Tensor average_pool(const Tensor& x, const Windows& windows, bool count_include_pad) {
  const Shape none = Shape::filled(windows.axes(), 0);
  const bool counts_padding = count_include_pad || (windows.before == none && windows.after == none);
  if (counts_padding && windows.overhang == none) return mean(windows.of(x, 0), windows.inner_axes());
  const Tensor sums = sum(windows.of(widen(x), 0), windows.inner_axes());
  return narrow(sums / divisors(x, windows, count_include_pad), x);
}

#define TARRY_DEFINE(name, pooling, axes)                                                         \
  Tensor name(const Tensor& x, const Extent& window, const PoolOptions& options, CallSite site) { \
    const Call call(site, #name, x);                                                              \
    return pool(Pooling::pooling, axes, x, window, options);                                      \
  }                                                                                               \
  Tensor adaptive_##name(const Tensor& x, const Extent& size, CallSite site) {                    \
    const Call call(site, "adaptive_" #name, x);                                                  \
    return pool_to(Pooling::pooling, axes, x, size);                                              \
  }
TARRY_DEFINE(avg_pool1d, Average, 1)
TARRY_DEFINE(avg_pool2d, Average, 2)
TARRY_DEFINE(avg_pool3d, Average, 3)
TARRY_DEFINE(max_pool1d, Max, 1)
TARRY_DEFINE(max_pool2d, Max, 2)
TARRY_DEFINE(max_pool3d, Max, 3)
#undef TARRY_DEFINE

}  // namespace tarry::nn
