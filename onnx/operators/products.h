#pragma once

#include "onnx/operators/invocation.h"

namespace tarry::onnx {

/// What Gemm does after its product: `alpha * sums + beta * C`.
Tensor finish_gemm(const Invocation& node, const Tensor& sums);

}  // namespace tarry::onnx
