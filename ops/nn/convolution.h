#pragma once

#include "ops/nn/windows.h"

// Convolutions over any windows. For use inside a `Call`. The caller checks that `x` and `weight` have two
// dimensions before those of the windows.

namespace tarry::nn {

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Windows& windows,
                std::int64_t groups);

// Its parts.

/// Refuses channels that do not fit the weight and the groups.
void require_groups(const Tensor& x, const Tensor& weight, std::int64_t groups);
/// The sums, before they are rounded.
Tensor wide_convolution(const Tensor& x, const Tensor& weight, const Windows& windows, std::int64_t groups);
/// Adds the bias, if there is one, and rounds to `dtype`.
Tensor add_channel_bias(const Tensor& sums, const Tensor& bias, DType dtype);

}  // namespace tarry::nn
