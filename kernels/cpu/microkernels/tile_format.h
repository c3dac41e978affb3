#pragma once

#include "graph/gemm.h"
#include "kernels/cpu/jit/instruction_set.h"

namespace tarry::cpu {

/// How a GEMM's tiles hold its operands. A dot instruction takes several steps of K from each 32-bit lane, so
/// its tiles are in **groups**: `[line][group of K]`, where a group is one element to the microkernels.
enum class TileFormat : std::uint8_t {
  Plain,          ///< In the dtype of the sums.
  BFloat16Pairs,  ///< See bfloat16_gemm.h.
  Int16Pairs,     ///< Any 8-bit integers, widened. See integer_gemm.h.
  ByteQuads,      ///< An unsigned and a signed operand, as they are.
};

/// The quickest that the instruction set has for the operands' encodings.
TileFormat tile_format(const Gemm& gemm, const InstructionSet& set);
TileFormat tile_format(DType left, DType right, const InstructionSet& set);

/// The steps of K in one element of a tile.
constexpr int group_size(TileFormat format) {
  return format == TileFormat::Plain ? 1 : format == TileFormat::ByteQuads ? 4 : 2;
}

}  // namespace tarry::cpu
