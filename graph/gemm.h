#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/loop.h"

namespace tarry {

namespace detail {
struct BlockLayout;  // A row of the table in tarry/block_format.h.
}

/// Elements of one of the program's buffers. `offset` is linear in the loop counters, so each axis has a
/// stride.
struct Location {
  std::int32_t buffer = 0;
  ValueId offset = kNoValue;

  friend bool operator==(const Location&, const Location&) = default;
};

/// Whether a GEMM whose sums are `wide` may have instructions for operands of `narrow`.
constexpr bool is_narrow_factor(DType narrow, DType wide) {
  if (is_float(wide)) return narrow == DType::Float16 || narrow == DType::BFloat16;
  return narrow == DType::Int8 || narrow == DType::UInt8;
}

/// One operand of a GEMM. `tile` can always compute it. The other fields say what it is made from, so that a
/// back end can multiply that instead. fusion/gemm/ fills them in, and no back end inspects `value` again.
struct GemmOperand {
  enum class Encoding : std::uint8_t {
    Plain,      ///< `encoded` is `value`.
    Widened,    ///< `encoded` is a 16-bit float or an 8-bit integer, and `value` is that in 32 bits.
    Quantized,  ///< `encoded` is a byte of quants in `format`, and `value` is a quant times its scale.
  };

  ValueId value = kNoValue;  ///< An element, in the GEMM's dtype.
  Block tile{};              ///< The loop nest that computes `value` into a tile.

  Encoding encoding = Encoding::Plain;
  ValueId encoded = kNoValue;
  DType dtype = DType::Float32;  ///< Of `encoded`.
  /// Where `encoded` can be read in place. Unset if only `tile` can compute it. Quants are always in place.
  std::optional<Location> in_place{};
  /// Only for a right operand: the buffer that holds it as [panel][k][`Target::panel_columns`]. For a
  /// narrow dtype, each element of that is a group of steps (`Target::panel_group`).
  std::optional<std::int32_t> panels{};

  // Only if it is quantised. The scales' dtype is their buffer's, which need not be the format's.
  const detail::BlockLayout* format = nullptr;
  Location scales{};

  bool is_quantized() const { return encoding == Encoding::Quantized; }
  /// Whether `value` itself is in memory.
  bool is_plain_in_place() const { return encoding == Encoding::Plain && in_place; }

  friend bool operator==(const GemmOperand&, const GemmOperand&) = default;
};

/// Makes a GEMM a depthwise convolution. Its rows are the pixels, its one column axis the channels
/// and its K the taps, and it has no batch. Unlike any other left operand, the image varies along the
/// columns:
///
///     sums[pixel, channel] = sum over taps of image[pixel, tap, channel] * filter[tap, channel]
///
/// The image is read in place, and its padding is never stored.
struct Depthwise {
  /// Contiguous along the channels. It is in the GEMM's dtype, or a 16-bit float.
  Location image{};
  /// `Within` values. An element is `fill` unless all hold. None falls along the last row axis or the last
  /// axis of K, or varies with the channel.
  std::vector<ValueId> bounds{};
  ValueId fill = kNoValue;  ///< A constant, if there are bounds.

  /// Set if neighbouring windows overlap, so that one load can serve several. The last axis of K then has
  /// `taps` steps, and one step of the last row axis moves as far as `stride` of those.
  int taps = 1;
  int stride = 1;

  explicit operator bool() const { return image.offset != kNoValue; }
  bool slides() const { return taps > 1; }

  friend bool operator==(const Depthwise&, const Depthwise&) = default;
};

/// `left` [rows, k] times `right` [k, columns], for each point of the batch. Each of these is any number of
/// axes, flattened with the last one fastest. The program's body is the epilogue.
///
/// A GEMM is quantised if its right operand is. The plan's guards then promise, at every launch, that:
/// - it is float32, and has no batch;
/// - the first `block_axes` axes of `k` go from block to block, and the rest through one block in its order;
/// - the left operand is `Packing::SignedBytes` in blocks of the same length, or its tile runs along `k`;
/// - a block's bytes are contiguous, and one stride leads from block to block and one from line to line, for
///   quants and for scales. A line is a row of the left operand or a column of the right.
struct Gemm {
  ValueId value = kNoValue;
  GemmOperand left{};
  GemmOperand right{};
  std::vector<AxisId> batch{};
  std::vector<AxisId> rows{};
  std::vector<AxisId> columns{};
  std::vector<AxisId> k{};
  int block_axes = 0;  ///< Only if it is quantised.
  /// It is a float32 convolution that Winograd's transform computes. Its left operand is in place, its last
  /// two row axes are y and x, and K goes through a window's 3 rows, its 3 columns and contiguous channels.
  bool by_winograd = false;
  Depthwise depthwise{};

  explicit operator bool() const { return value != kNoValue; }
  bool is_quantized() const { return right.is_quantized(); }
  std::span<const AxisId> axes_over_blocks() const { return std::span(k).first(block_axes); }
  std::span<const AxisId> axes_in_block() const { return std::span(k).subspan(block_axes); }

  friend bool operator==(const Gemm&, const Gemm&) = default;
};

}  // namespace tarry
