#pragma once

#include "ops/nn/windows.h"

// Pools over any windows. For use inside a `Call`, where `x` has a dimension to spare for each pooled axis.

namespace tarry::nn {

Tensor max_pool(const Tensor& x, const Windows& windows);
/// What a window has past the padding is never counted.
Tensor average_pool(const Tensor& x, const Windows& windows, bool count_include_pad);

}  // namespace tarry::nn
