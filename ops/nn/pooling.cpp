#include <numeric>

#include "graph/rounding.h"
#include "ops/composing.h"
#include "ops/nn/windows.h"
#include "ops/spare_dims.h"
#include "tarry/nn.h"

namespace tarry::nn {
namespace {

enum class Pooling : bool { Average, Max };

Tensor pool(Pooling pooling, int axes, const Tensor& x, const Shape& size, const PoolOptions& options) {
  require_min_rank(x, axes);
  const Windows windows(axes, size, options.stride.value_or(size), options.padding, {1});
  for (int axis = 0; axis < axes; ++axis) {
    if (windows.padding[axis] > windows.size[axis] / 2) {
      reject(ErrorKind::Value, "the padding {} is more than half the window {}", windows.padding,
             windows.size);
    }
  }
  if (!has_spare_dims(x.ndim(), axes))
    return with_merged_batch({x}, [&](List<Tensor> y) { return pool(pooling, axes, y[0], size, options); });
  const Tensor padded = windows.padded(x, pooling == Pooling::Max ? lowest(x.dtype()) : 0);
  Selection view(padded.shape());
  windows.across(view.keep(0, x.ndim() - axes));
  windows.within(view);
  const Axes window = axes == 1 ? Axes(-1) : Axes{-2, -1};
  return pooling == Pooling::Max ? max(primitive::view(padded, view), window)
                                 : mean(primitive::view(padded, view), window);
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
TARRY_DEFINE(max_pool1d, Max, 1)
TARRY_DEFINE(max_pool2d, Max, 2)
#undef TARRY_DEFINE

}  // namespace tarry::nn
