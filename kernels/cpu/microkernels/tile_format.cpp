#include "kernels/cpu/microkernels/tile_format.h"

#include "kernels/cpu/isa/dot_products.h"

namespace tarry::cpu {

TileFormat tile_format(const Gemm& gemm, const InstructionSet& set) {
  return gemm.is_quantized() ? TileFormat::Plain : tile_format(gemm.left.dtype, gemm.right.dtype, set);
}

TileFormat tile_format(DType left, DType right, const InstructionSet& set) {
  if (left == DType::BFloat16 && right == DType::BFloat16 && has_bfloat16_dots(set))
    return TileFormat::BFloat16Pairs;
  if (size_of(left) > 1 || size_of(right) > 1) return TileFormat::Plain;
  if (left != right && has_byte_dots(set)) return TileFormat::ByteQuads;
  return has_int16_dots(set) ? TileFormat::Int16Pairs : TileFormat::Plain;
}

}  // namespace tarry::cpu
