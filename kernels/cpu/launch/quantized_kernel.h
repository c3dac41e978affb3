#pragma once

#include <memory>

#include "kernels/backend.h"

// Runs a GEMM whose right operand is quantised. The weights are packed into panels at their own size, and
// the microkernels decode them in registers. If the left operand is quantised too, each block's products are
// summed as integers and scaled once:
//
//     sum over b, j of (x[b, j] * sx[b]) * (w[b, j] * sw[b])   ->   sum over b of sx[b] * sw[b] * dot(x[b],
//     w[b])

namespace tarry::cpu {

/// Needs `program.gemm.is_quantized()`.
std::unique_ptr<Kernel> make_quantized_kernel(const Program& program);

}  // namespace tarry::cpu
