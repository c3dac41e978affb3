#pragma once

#include "kernels/backend.h"

namespace tarry::cpu {

/// The kernel for a program without a matrix product. It cuts the parallel axes into boxes for the threads.
std::unique_ptr<Kernel> make_nest_kernel(const Program& program);

}  // namespace tarry::cpu
