#pragma once

#include <memory>

#include "kernels/backend.h"
#include "runtime/cuda/driver.h"

namespace tarry::cuda {

/// Runs a `StepKind::Attention` in one launch, with no memory for its scores or weights.
std::unique_ptr<Kernel> make_attention_kernel(const Gpu& gpu, const Step& step);

}  // namespace tarry::cuda
