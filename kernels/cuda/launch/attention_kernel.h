#pragma once

#include <memory>

#include "kernels/backend.h"
#include "runtime/cuda/driver.h"

namespace tarry::cuda {

/// The deepest first product and the widest second one. Beyond it, computing the scores again for each tile
/// of results would cost more than storing them.
inline constexpr std::int64_t kWidestAttention = 256;

/// Runs a step of three stages in one launch, with no memory for what they pass on.
std::unique_ptr<Kernel> make_attention_kernel(const Gpu& gpu, const Step& step);

}  // namespace tarry::cuda
