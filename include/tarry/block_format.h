#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>

#include "tarry/dtype.h"

namespace tarry {

/// GGUF's formats. Each cuts the last axis into blocks, and keeps a scale and some small integers, the
/// quants, for each block.
enum class BlockFormat : std::uint8_t {
  Q8_0,  ///< 34 bytes a block. A value is `scale * code`, and a code is an int8.
  Q4_0,  ///< 18 bytes a block. A value is `scale * (nibble - 8)`. Byte j holds values j (low) and j + 16.
};

/// The values in a block of Q8_0 or Q4_0.
inline constexpr int kBlockValues = 32;

namespace detail {

/// How a block's quants lie in its bytes.
enum class Packing : std::uint8_t {
  SignedBytes,   ///< Byte j is quant j, as an int8.
  SplitNibbles,  ///< Byte j holds quant j in its low bits, and quant j of the second half in its high bits.
};

/// How `quantize` chooses a block's scale.
enum class Scaling : std::uint8_t {
  Symmetric,   ///< The largest magnitude becomes the largest quant.
  SignedPeak,  ///< The value of the largest magnitude becomes quant 0, so the scale may be negative.
};

/// All that Tarry knows of a format. A block is its scale and then its quants, and a value is
/// `scale * (quant - zero_point)`.
struct BlockLayout {
  BlockFormat format;
  std::string_view name;
  std::uint32_t gguf_type;
  int values;  ///< In a block.
  int bytes;   ///< In a block.
  int bits;    ///< In a quant.
  Packing packing;
  int zero_point;
  DType scale_dtype;
  Scaling scaling;

  constexpr int quants_per_byte() const { return 8 / bits; }
  constexpr int quant_bytes() const { return values * bits / 8; }
};

/// In the order of `BlockFormat`.
inline constexpr BlockLayout kBlockLayouts[] = {
    {BlockFormat::Q8_0, "Q8_0", 8, kBlockValues, 34, 8, Packing::SignedBytes, 0, DType::Float16,
     Scaling::Symmetric},
    {BlockFormat::Q4_0, "Q4_0", 2, kBlockValues, 18, 4, Packing::SplitNibbles, 8, DType::Float16,
     Scaling::SignedPeak},
};
inline constexpr BlockFormat kLastBlockFormat = std::rbegin(kBlockLayouts)->format;

constexpr const BlockLayout& layout_of(BlockFormat format) { return kBlockLayouts[static_cast<int>(format)]; }

}  // namespace detail

/// 0 for a number that is no format.
constexpr int block_bytes(BlockFormat format) {
  return format <= detail::kLastBlockFormat ? detail::layout_of(format).bytes : 0;
}

}  // namespace tarry
