#pragma once

#include <memory>

#include "kernels/backend.h"

namespace tarry::cpu {

/// The kernel for a product whose right operand is blocks of small integers with scales. If the left is too,
/// it sums each block as integers. Null for any other program.
std::unique_ptr<Kernel> make_quantized_kernel(const Program& program);

}  // namespace tarry::cpu
