#pragma once

#include <memory>

#include "kernels/backend.h"

namespace tarry::cpu {

/// The kernel for a product whose operands are both blocks of small integers with scales, which sums each block
/// as integers. Null for any other program.
std::unique_ptr<Kernel> make_quantized_kernel(const Program& program);

}  // namespace tarry::cpu
