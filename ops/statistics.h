#pragma once

#include "ops/composing.h"

// What reductions, deviations and norms share. For use inside a `Call`.

namespace tarry {

/// Runs a reduction that keeps its dimensions, and drops them if asked to.
Tensor over(const Tensor& x, const Axes& axes, bool keepdims, const auto& reduction) {
  const DimSet dims = dim_set(axes, x.shape());
  Tensor result = reduction(x, dims);
  return keepdims ? std::move(result) : drop_dims(result, dims);
}

/// `x` less its mean over `dims`, in the working dtype, and its variance. Where `x` is constant along them,
/// the first is exactly 0.
struct Centred {
  Centred(const Tensor& x, DimSet dims);
  Tensor value;
  Tensor variance;
};

/// Summed in a dtype that holds the squares, unless `x` is float64.
Tensor sum_of_squares(const Tensor& x, DimSet dims);

}  // namespace tarry
