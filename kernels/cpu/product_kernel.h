#pragma once

#include "kernels/backend.h"

namespace tarry::cpu {

/// The kernel for a program with a matrix product.
std::unique_ptr<Kernel> make_product_kernel(const Program& program);

}  // namespace tarry::cpu
