#pragma once

#include "tarry/tensor.h"

namespace tarry::nn {

/// What a softmax gives for a row that is minus infinity throughout.
enum class MaskedRows : bool { NaN, Zero };

/// Scores plus a float mask, or minus infinity where a bool one is false. The mask may be undefined.
Tensor masked_scores(const Tensor& scores, const Tensor& mask);

/// The softmax along `dim`, in the working dtype.
Tensor wide_softmax(const Tensor& x, int dim, MaskedRows masked);

}  // namespace tarry::nn
