#pragma once

#include <cstdint>
#include <string>

#include "kernels/cuda/emit/index_width.h"

// Emits a tiled GEMM. The loops are in device/gemm.cuh. The operands' prologues and the epilogue become
// lambdas that each compute one element, so they are fused in.
//
//                                        read_left = [&](line, step) { return a[line * K + step]; };
//     y = tanh(a @ (2 * b))      ==>     read_right = [&](line, step) { return 2 * b[step * N + line]; };
//                                        finish = [&](row, column, product) { y[...] = tanhf(product); };
//                                        gemm_tile(left, right, K, finish);

namespace tarry::cuda {

/// The side of a block's square of results. A large one does twice the arithmetic for each operand that it
/// reads.
enum class TileSide : std::uint8_t { Small = 64, Large = 128 };
inline constexpr int kTileThreads = 256;  ///< 16 x 16, as device/gemm.cuh has it.

/// The kernel needs a block for each tile of each batch, and has only the program's own parameters.
std::string tiled_gemm_source(const Program& program, TileSide side, IndexWidth width);

}  // namespace tarry::cuda
