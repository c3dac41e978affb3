#pragma once

#include "ops/composing.h"

namespace tarry::nn {

enum class Centre : bool { No, Yes };

/// `x` over its root mean square along `dims`, after its mean is taken away if `centre` says so. The result
/// is in the working dtype. For use inside a `Call`.
Tensor normalise(const Tensor& x, DimSet dims, double eps, Centre centre);

}  // namespace tarry::nn
