#pragma once

#include <cstdint>
#include <string>

#include "kernels/cuda/emit/index_width.h"

namespace tarry::cuda {

/// The side of a block's square of results. A large one does twice the arithmetic for each operand that it
/// reads.
enum class TileSide : std::uint8_t { Small = 64, Large = 128 };
inline constexpr int kTileThreads = 256;

/// The kernel for a GEMM, with its operands' prologues and its epilogue inside. It wants a block
/// for each tile of each batch, and has only the program's own parameters.
std::string tiled_gemm_source(const Program& program, TileSide side, IndexWidth width);

}  // namespace tarry::cuda
