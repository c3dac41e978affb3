#include "kernels/cpu/product_blocks.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace tarry::cpu {
namespace {

// A block of the left operand, one of the result, and a panel share the second-level cache.
constexpr std::int64_t kBlockDepthBytes = 1536;
constexpr std::int64_t kBlockResultBytes = 192 << 10;

/// Addresses that are only prefetched may lie outside any object.
template <class T>
T* advanced(T* pointer, std::int64_t bytes) {
  return std::bit_cast<T*>(std::bit_cast<std::int64_t>(pointer) + bytes);
}

}  // namespace

ProductBlocks::ProductBlocks(const ProductCode& code, const Launch& launch, std::int64_t most_rows)
    : batches(code.points(code.program.product.batch, launch)),
      depth(code.points(code.program.product.depth, launch), kBlockDepthBytes / code.element_bytes, 1),
      rows(code.points(code.program.product.rows, launch), most_rows, Multipliers::kRows),
      columns(code.points(code.program.product.columns, launch),
              kBlockResultBytes / (rows.block * code.element_bytes), code.multipliers.columns),
      code_(code),
      width_(code.multipliers.columns) {}

double ProductBlocks::work() const {
  return static_cast<double>(batches * rows.size) * static_cast<double>(columns.size * depth.size);
}

void ProductBlocks::reserve(Workspace& workspace) {
  words_place_ = workspace.reserve(code_.word_count() * std::int64_t{sizeof(std::int64_t)});
  left_place_ = workspace.reserve(
      bytes((rows.block + ProductTiles::kPadding) * (depth.block + ProductTiles::kPadding)));
  panel_place_ = workspace.reserve(bytes(depth.block * width_));
  spare_place_ = workspace.reserve(bytes((depth.block + ProductTiles::kPadding) * width_));
  result_place_ = workspace.reserve(result_bytes());
}

ProductTiles ProductBlocks::tiles(const Launch& launch, std::int64_t batch, std::byte* memory) const {
  return {code_, launch, reinterpret_cast<std::int64_t*>(memory + words_place_), batch};
}

void ProductBlocks::pack_piece(const ProductTiles& tiles, std::int64_t piece, std::byte* packed,
                               std::byte* memory) const {
  const Span steps = depth[piece / panels()];
  const std::int64_t column = piece % panels() * width_;
  tiles.pack_panel(steps, {column, std::min(column + width_, columns.size)},
                   packed + packed_offset(steps, column), memory + spare_place_);
}

void ProductBlocks::compute(const ProductTiles& tiles, Span row_span, Span column_span, std::byte* packed,
                            std::byte* memory) const {
  sum(tiles, row_span, column_span, {0, depth.blocks()}, packed, memory + result_place_, memory);
  tiles.finish(row_span, column_span, {memory + result_place_, result_pitch(), 1});
}

void ProductBlocks::sum_part(const ProductTiles& tiles, Span depth_blocks, std::byte* part,
                             std::byte* memory) const {
  sum(tiles, rows[0], columns[0], depth_blocks, nullptr, part, memory);
}

void ProductBlocks::finish_parts(const ProductTiles& tiles, std::byte* parts, std::int64_t count) const {
  const auto add_up = [&](auto* totals) {
    const std::int64_t part = rows.block * result_pitch();
    for (std::int64_t row = 0; row < rows.size; ++row, totals += result_pitch()) {
      for (std::int64_t other = 1; other < count; ++other)
        std::transform(totals, totals + columns.size, totals + other * part, totals, std::plus());
    }
  };
  code_.element_bytes == sizeof(float) ? add_up(reinterpret_cast<float*>(parts))
                                       : add_up(reinterpret_cast<double*>(parts));
  tiles.finish(rows[0], columns[0], {parts, result_pitch(), 1});
}

void ProductBlocks::sum(const ProductTiles& tiles, Span row_span, Span column_span, Span depth_blocks,
                        std::byte* packed, std::byte* result, std::byte* memory) const {
  const auto plain_left = code_.left_along_depth ? tiles.plain_left() : std::nullopt;
  const auto plain_right = tiles.plain_right();
  const auto source_of = [&](std::int64_t block, std::int64_t column) -> Ahead {
    if (block == depth_blocks.to) return {memory, 0, 0};
    const Span steps = depth[block];
    if (packed != nullptr)
      return {packed + packed_offset(steps, column), kCacheLine, kCacheLine * steps.size()};
    if (!plain_right || plain_right->column_step != 1) return {memory, 0, 0};
    return {advanced(plain_right->data, bytes(steps.from * plain_right->row_step + column)),
            bytes(plain_right->row_step), kCacheLine};
  };

  for (std::int64_t block = depth_blocks.from; block < depth_blocks.to; ++block) {
    const Span steps = depth[block];
    Matrix left = plain_left ? *plain_left : tiles.pack_left(row_span, steps, memory + left_place_);
    if (plain_left)
      left.data = advanced(left.data, bytes(row_span.from * left.row_step + steps.from * left.column_step));

    for (std::int64_t column = column_span.from; column < column_span.to; column += width_) {
      const Span strip{column, std::min(column + width_, column_span.to)};
      std::byte* const panel =
          packed != nullptr ? packed + packed_offset(steps, column) : memory + panel_place_;
      if (packed == nullptr) tiles.pack_panel(steps, strip, panel, memory + spare_place_);
      const Ahead ahead =
          strip.to < column_span.to ? source_of(block, strip.to) : source_of(block + 1, column_span.from);
      multiply({steps.size(), left.data, left.row_step, left.column_step, panel,
                result + bytes(column - column_span.from), result_pitch(), block - depth_blocks.from,
                ahead.data, ahead.step},
               row_span.size(), strip.size(), ahead.next_run);
    }
  }
}

void ProductBlocks::multiply(MultiplyWords words, std::int64_t height, std::int64_t width,
                             std::int64_t next_run) const {
  constexpr std::int64_t kRows = Multipliers::kRows;
  for (std::int64_t runs_left = bytes(width_) / kCacheLine; height > 0; --runs_left) {
    // The last two tiles share the remainder, since a tile of one or two rows would wait on its own sums.
    const std::int64_t tile_rows = height >= 2 * kRows ? kRows : height > kRows ? (height + 1) / 2 : height;
    if (runs_left <= 0) words.prefetch_step = 0;
    call(code_.multipliers.for_tile(tile_rows, width), words);
    words.left = advanced(words.left, bytes(tile_rows * words.left_row_step));
    words.result = advanced(words.result, bytes(tile_rows * words.result_pitch));
    if (runs_left > 1) words.prefetch = advanced(words.prefetch, next_run);
    height -= tile_rows;
  }
}

}  // namespace tarry::cpu
