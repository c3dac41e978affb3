#pragma once

#include "tarry/nn.h"

namespace tarry::nn {

/// Turns each pair of features by its angle. The cosines and sines are in the working dtype, and end in the
/// axes `[1, pairs]` for halves, or `[pairs, 1]` for neighbours.
Tensor turn_pairs(const Tensor& x, const Tensor& cosines, const Tensor& sines, RopePairs pairs);

}  // namespace tarry::nn
