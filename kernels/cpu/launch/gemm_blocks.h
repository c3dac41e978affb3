#pragma once

#include <optional>

#include "kernels/cpu/launch/gemm_tiles.h"

// Cache blocking for a float GEMM, after Goto and van de Geijn, "Anatomy of High-Performance Matrix
// Multiplication" (2008). A task is one block of the result. It is summed in the thread's own memory, and the
// epilogue reads it from there, so the raw sums never go to main memory.
//
//     for each block of K:
//       pack the left operand's block, unless it is read in place
//       for each panel of columns:
//         pack the panel, unless that was done before
//         for each 6 rows: call a microkernel
//     run the epilogue

namespace tarry::cpu {

/// The rows, the columns or the K of a GEMM, cut into blocks of whole units that differ by one at most.
struct Side {
  Side(std::int64_t size, std::int64_t most, std::int64_t unit) : size(size), unit(unit) {
    cut(divide_up(units(), std::max<std::int64_t>(most / unit, 1)));
  }

  void cut(std::int64_t pieces) {
    blocks_ = std::min(pieces, units());
    block = divide_up(units(), blocks_) * unit;
  }
  std::int64_t units() const { return divide_up(size, unit); }
  std::int64_t blocks() const { return blocks_; }
  Span operator[](std::int64_t index) const { return {start(index), std::min(size, start(index + 1))}; }

  std::int64_t size;
  std::int64_t unit;
  std::int64_t block = 0;  ///< The longest.

 private:
  std::int64_t start(std::int64_t index) const { return units() * index / blocks_ * unit; }

  std::int64_t blocks_ = 0;
};

/// Room for some columns of the right operand, as panels that each cover all of K.
struct Panels {
  std::byte* data = nullptr;  ///< If null, each panel is packed for one use.
  Span columns{};
  bool are_packed = false;  ///< If not, each is packed as it is needed.
  bool are_halves = false;  ///< They hold 16-bit floats, which the microkernels widen.
};

/// The source of the next panel. Each of the first few microkernel calls on the present panel prefetches one
/// run of it: an address for each step of K, `step` bytes apart.
struct NextPanel {
  /// For one that is contiguous. All the calls on `height` rows share it: fetched by the first few, it would
  /// have to come faster than memory can send it.
  static NextPanel packed(const void* data, std::int64_t steps, std::int64_t step_bytes, std::int64_t height);

  const void* data;
  std::int64_t step = 0;
  std::int64_t next_run = 0;
  std::int64_t runs = 0;
};

/// The blocks of one launch, and the work on each. `memory` is always a thread's part of the workspace.
class GemmBlocks {
 public:
  GemmBlocks(const GemmCode& code, const Launch& launch, std::int64_t most_rows);

  bool is_grouped() const;  ///< Whether the batches are a convolution's groups.
  double work() const;      ///< In multiply-adds, or as many as fit in the time to read a weight.
  /// Call it after the last change to `rows` and `columns`.
  void reserve(Workspace& workspace);
  GemmTiles tiles(const Launch& launch, std::int64_t batch, std::byte* memory) const;

  std::int64_t packed_bytes(std::int64_t column_count) const {
    return bytes(round_up(column_count, width_) * code_.packed_steps(k.size));
  }

  // A weight is packed whole, in pieces of one panel by one block of K.
  std::int64_t weight_bytes() const { return packed_bytes(columns.size) / (code_.halves != nullptr ? 2 : 1); }
  Panels weight_panels(std::byte* packed) const {
    return {packed, {0, columns.size}, true, code_.halves != nullptr};
  }
  void pack_weight(const Launch& launch, const Workspace& workspace, int threads, std::byte* packed) const;
  /// A right operand that is read in place may be a weight, which is packed once. Null if it is not.
  BufferRef packed_weight(const Launch& launch, const Workspace& workspace, int threads) const;

  /// One task: sums a block of the result over all of K, and runs its epilogue.
  void compute(const GemmTiles& tiles, Span row_span, Span column_span, const Panels& panels,
               std::byte* memory) const;

  /// Multiplies `height` rows by one panel, a register tile at a time.
  void multiply(const Microkernels& microkernels, MultiplyWords words, std::int64_t height,
                std::int64_t width, const NextPanel& next) const;
  /// Runs the epilogue on a block of sums.
  void finish(const GemmTiles& tiles, Span row_span, Span column_span, Matrix sums, std::byte* memory) const;

  // Split-K, for a result that is a single block. Each partial is the sum over some blocks of K.
  std::int64_t result_bytes() const { return bytes(rows.block * result_pitch()); }
  void sum_partial(const GemmTiles& tiles, Span k_blocks, std::byte* partial, std::byte* memory) const;
  void finish_partials(const GemmTiles& tiles, std::byte* partials, std::int64_t count,
                       std::byte* memory) const;

  // Parts of a product, for a result that is one block wide. They give its sums, from column 0.
  /// Packs the whole right operand, unless it is stored as panels.
  void pack_right(const GemmTiles& tiles, std::byte* packed, std::byte* memory) const;
  /// Only some columns, from the start of a panel.
  Matrix sum_columns(const GemmTiles& tiles, Span row_span, Span column_span, std::byte* packed,
                     std::byte* memory) const;
  /// Only some steps of K, of `height` rows that take the place of the left operand.
  Matrix sum_steps(const GemmTiles& tiles, const Matrix& left, std::int64_t height, Span steps,
                   std::byte* packed, std::byte* memory) const;

  const std::int64_t batches;
  const Side k;
  Side rows;
  Side columns;

 private:
  std::int64_t bytes(std::int64_t elements) const { return elements * code_.element_bytes; }
  std::int64_t panel_count() const { return divide_up(columns.size, width_); }
  std::int64_t result_pitch() const { return columns.block + code_.microkernels.lanes; }
  std::byte* panel_at(const Panels& panels, Span steps, std::int64_t column) const {
    const std::int64_t before =
        (column - panels.columns.from) * code_.packed_steps(k.size) + code_.packed_steps(steps.from) * width_;
    return panels.data + (panels.are_halves ? 2 * before : bytes(before));
  }
  NextPanel next_panel(const Panels& panels, const std::optional<Matrix>& plain, std::int64_t block,
                       std::int64_t column, std::int64_t height) const;
  MultiplyWords prepare_left(const GemmTiles& tiles, Span row_span, Span steps, std::byte* memory) const;
  void sum(const GemmTiles& tiles, Span row_span, Span column_span, Span k_blocks, Panels panels,
           std::byte* result, std::byte* memory) const;
  void pack_piece(const GemmTiles& tiles, std::int64_t piece, std::byte* packed, std::byte* memory) const;

  const GemmCode& code_;
  const std::int64_t width_;
  /// The right operand is a weight in panels, which is known to suit bfloat16's dot instruction.
  const bool weight_suits_dots_;
  // Where each of these is in a thread's memory.
  std::int64_t words_place_ = 0;
  std::int64_t offsets_place_ = 0;
  std::int64_t left_place_ = 0;
  std::int64_t panel_place_ = 0;
  std::int64_t spare_place_ = 0;
  std::int64_t result_place_ = 0;
  std::int64_t transposed_place_ = 0;
};

}  // namespace tarry::cpu
