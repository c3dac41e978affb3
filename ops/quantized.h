#pragma once

#include "tarry/quantized.h"

namespace tarry {

/// The tensor whose values are int8 `quants`, in the format's range, times the `[..., blocks]` scales. Those
/// keep their dtype, which products accept and `to_blocks` does not. For use inside a `Call`.
QuantizedTensor from_quants(const Tensor& quants, const Tensor& scales, BlockFormat format);

}  // namespace tarry
