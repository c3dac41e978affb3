#pragma once

#include <optional>

#include "tarry/op_tables.h"
#include "tarry/tensor.h"

namespace tarry {

#define TARRY_DECLARE(name)                                                            \
  TARRY_API Tensor name(const Tensor& x, const Axes& axes = {}, bool keepdims = false, \
                        CallSite site = CallSite());
TARRY_REDUCTIONS(TARRY_DECLARE)
#undef TARRY_DECLARE

/// As if `x` were cast to `dtype` first, which the result then has.
TARRY_API Tensor sum(const Tensor& x, const Axes& axes, bool keepdims, DType dtype,
                     CallSite site = CallSite());
TARRY_API Tensor prod(const Tensor& x, const Axes& axes, bool keepdims, DType dtype,
                      CallSite site = CallSite());

/// The squared deviations from the mean, over their count less `correction`.
TARRY_API Tensor var(const Tensor& x, const Axes& axes = {}, double correction = 0, bool keepdims = false,
                     CallSite site = CallSite());
/// The array API's `std`, which in C++ is a namespace.
TARRY_API Tensor stddev(const Tensor& x, const Axes& axes = {}, double correction = 0, bool keepdims = false,
                        CallSite site = CallSite());
/// The vector norm for any `p`, with 0 and the infinities.
TARRY_API Tensor norm(const Tensor& x, double p = 2, const Axes& axes = {}, bool keepdims = false,
                      CallSite site = CallSite());
/// Sums away extra leading axes, and then runs of neighbours: `[1, 2, 3, 4, 5, 6]` to `[2]` is `[6, 15]`.
TARRY_API Tensor sum_to_shape(const Tensor& x, const Shape& shape, CallSite site = CallSite());

/// A vector needs no axis. `include_initial` puts the identity first.
TARRY_API Tensor cumulative_sum(const Tensor& x, std::optional<int> axis = {},
                                std::optional<DType> dtype = {}, bool include_initial = false,
                                CallSite site = CallSite());
TARRY_API Tensor cumulative_prod(const Tensor& x, std::optional<int> axis = {},
                                 std::optional<DType> dtype = {}, bool include_initial = false,
                                 CallSite site = CallSite());
TARRY_API Tensor cummax(const Tensor& x, int axis = -1, CallSite site = CallSite());
TARRY_API Tensor cummin(const Tensor& x, int axis = -1, CallSite site = CallSite());
/// The running `logsumexp`, which is accurate however far apart the elements are.
TARRY_API Tensor logcumsumexp(const Tensor& x, int axis = -1, CallSite site = CallSite());
/// Differences of neighbours, `n` times over, after `prepend` and `append` are joined on.
TARRY_API Tensor diff(const Tensor& x, int axis = -1, std::int64_t n = 1, const Tensor& prepend = {},
                      const Tensor& append = {}, CallSite site = CallSite());

}  // namespace tarry
