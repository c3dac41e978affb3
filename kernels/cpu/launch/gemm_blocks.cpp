#include "kernels/cpu/launch/gemm_blocks.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "kernels/cpu/gemm_tuning.h"
#include "kernels/cpu/launch/packed_weights.h"
#include "kernels/cpu/thresholds.h"
#include "runtime/prefetch.h"
#include "runtime/thread_pool.h"

namespace tarry::cpu {
namespace {

/// Addresses that are only prefetched may lie outside any object.
template <class T>
T* advanced(T* pointer, std::int64_t bytes) {
  return std::bit_cast<T*>(std::bit_cast<std::int64_t>(pointer) + bytes);
}

/// For a convolution in groups. A group takes about one cache line of each pixel, a pattern that the hardware
/// prefetcher does not follow.
void prefetch_left(const MultiplyWords& words, Span rows, int element_bytes) {
  for (std::int64_t row = rows.from; row < rows.to; ++row) {
    for (std::int64_t step = 0; step < words.k; step += kCacheLine / element_bytes) {
      const std::int64_t offset = words.row_offsets[row] + words.k_offsets[step];
      prefetch_line(advanced(words.left, offset * element_bytes));
    }
  }
}

std::int64_t most_k_steps(const GemmCode& code) {
  const bool packs_nothing = code.left_in_place && code.program.gemm.right.panels;
  return (packs_nothing ? kInPlaceBlockKBytes : kBlockKBytes) / code.element_bytes * code.group;
}

/// A right operand that is narrower than a panel gets a narrower one. The gaps in a whole one would leave
/// most of the caches' sets unused.
std::int64_t panel_width(const GemmCode& code, const Launch& launch) {
  const Microkernels& shape = code.microkernels;
  if (code.program.gemm.right.panels) return shape.columns;
  return std::min<std::int64_t>(shape.columns,
                                round_up(code.points(code.program.gemm.columns, launch), shape.lanes));
}

/// Whether a weight in panels has no tiny bfloat16. The answer is kept with it, so it is searched only once.
bool is_known_to_suit_dots(const GemmCode& code, const Launch& launch, std::int64_t k, std::int64_t columns) {
  const auto& panels = code.program.gemm.right.panels;
  if (code.pair_dots == nullptr || !panels) return false;
  const auto* const data = std::bit_cast<const void*>(launch.arguments[*panels]);
  const std::int64_t pairs = round_up(columns, code.microkernels.columns) * code.packed_steps(k);
  const BufferRef answer = packed_copy(
      *launch.buffers[*panels], {launch.arguments[*panels], pairs}, 1,
      [&](std::byte* has_tiny) { *has_tiny = std::byte{code.pair_dots->has_tiny({data, 1, pairs, pairs})}; });
  return answer && *answer->data == std::byte{0};
}

}  // namespace

NextPanel NextPanel::packed(const void* data, std::int64_t steps, std::int64_t step_bytes,
                            std::int64_t height) {
  const std::int64_t calls = divide_up(height, Microkernels::kRows);
  const std::int64_t step = std::min(kCacheLine, divide_up(step_bytes, calls));
  return {data, step, step * steps, divide_up(step_bytes, step)};
}

GemmBlocks::GemmBlocks(const GemmCode& code, const Launch& launch, std::int64_t most_rows)
    : batches(code.points(code.program.gemm.batch, launch)),
      k(code.points(code.program.gemm.k, launch), most_k_steps(code), code.group),
      rows(code.points(code.program.gemm.rows, launch), most_rows, Microkernels::kRows),
      columns(code.points(code.program.gemm.columns, launch),
              kBlockResultBytes / (rows.block * code.element_bytes), panel_width(code, launch)),
      code_(code),
      width_(columns.unit),
      weight_suits_dots_(is_known_to_suit_dots(code, launch, k.size, columns.size)) {}

bool GemmBlocks::is_grouped() const {
  return batches > 1 && code_.left_in_place && code_.program.gemm.k.size() > 1;
}

double GemmBlocks::work() const {
  const std::int64_t height = batches > 1 ? batches * rows.size : std::max(rows.size, kRowsPerWeightRead);
  return static_cast<double>(height) * static_cast<double>(columns.size * k.size);
}

void GemmBlocks::reserve(Workspace& workspace) {
  words_place_ = workspace.reserve(code_.word_count() * std::int64_t{sizeof(std::int64_t)});
  offsets_place_ = workspace.reserve((rows.block + k.block) * std::int64_t{sizeof(std::int64_t)});
  const auto padded = [&](const Side& a, const Side& b) {
    return workspace.reserve(bytes((a.block + GemmTiles::kPadding) * (b.block + GemmTiles::kPadding)));
  };
  if (!code_.left_in_place) left_place_ = padded(rows, k);
  if (code_.body_along_rows) transposed_place_ = padded(rows, columns);
  if (!code_.program.gemm.right.panels) {
    panel_place_ = workspace.reserve(bytes(k.block * width_));
    spare_place_ = workspace.reserve(bytes((k.block + GemmTiles::kPadding) * width_));
  }
  result_place_ = workspace.reserve(result_bytes());
}

GemmTiles GemmBlocks::tiles(const Launch& launch, std::int64_t batch, std::byte* memory) const {
  return {code_, launch, reinterpret_cast<std::int64_t*>(memory + words_place_), batch};
}

void GemmBlocks::pack_piece(const GemmTiles& tiles, std::int64_t piece, std::byte* packed,
                            std::byte* memory) const {
  const Span steps = k[piece / panel_count()];
  const std::int64_t column = piece % panel_count() * width_;
  std::byte* const kept = panel_at(weight_panels(packed), steps, column);
  std::byte* const panel = code_.halves != nullptr ? memory + panel_place_ : kept;
  tiles.pack_panel(steps, {column, std::min(column + width_, columns.size)}, width_, panel,
                   memory + spare_place_);
  if (code_.halves != nullptr)
    call(code_.halves->narrow, NarrowWords{kept, panel, code_.packed_steps(steps.size()) * width_});
}

void GemmBlocks::pack_weight(const Launch& launch, const Workspace& workspace, int threads,
                             std::byte* packed) const {
  const std::int64_t pieces = panel_count() * k.blocks();
  parallel_for(batches * pieces, threads, [&](std::int64_t task, int thread) {
    const std::int64_t batch = task / pieces;
    pack_piece(tiles(launch, batch, workspace.of(thread)), task % pieces, packed + batch * weight_bytes(),
               workspace.of(thread));
  });
}

BufferRef GemmBlocks::packed_weight(const Launch& launch, const Workspace& workspace, int threads) const {
  const std::int64_t size = weight_bytes();
  // A small plain weight is as quick to copy again. Groups take transposes.
  const bool is_small = size < thresholds().least_packed_bytes || columns.size < code_.microkernels.lanes;
  // Of batches, only a convolution's groups are likely to be a weight.
  if (!is_grouped() && (batches > 1 || (is_small && code_.group == 1))) return {};
  const std::vector<std::int64_t> layout = tiles(launch, 0, workspace.of(0)).right_layout();
  if (layout.empty()) return {};
  Buffer& source = *launch.buffers[code_.program.gemm.right.in_place->buffer];
  return packed_copy(source, layout, batches * size,
                     [&](std::byte* packed) { pack_weight(launch, workspace, threads, packed); });
}

void GemmBlocks::compute(const GemmTiles& tiles, Span row_span, Span column_span, const Panels& panels,
                         std::byte* memory) const {
  sum(tiles, row_span, column_span, {0, k.blocks()}, panels, memory + result_place_, memory);
  finish(tiles, row_span, column_span, {memory + result_place_, result_pitch(), 1}, memory);
}

void GemmBlocks::finish(const GemmTiles& tiles, Span row_span, Span column_span, Matrix sums,
                        std::byte* memory) const {
  tiles.finish(row_span, column_span, sums, memory + transposed_place_);
}

void GemmBlocks::sum_partial(const GemmTiles& tiles, Span k_blocks, std::byte* partial,
                             std::byte* memory) const {
  sum(tiles, rows[0], columns[0], k_blocks, {}, partial, memory);
}

void GemmBlocks::finish_partials(const GemmTiles& tiles, std::byte* partials, std::int64_t count,
                                 std::byte* memory) const {
  const auto add_up = [&](auto* accumulators) {
    const std::int64_t partial_step = rows.block * result_pitch();
    for (std::int64_t row = 0; row < rows.size; ++row, accumulators += result_pitch()) {
      for (std::int64_t other = 1; other < count; ++other)
        std::transform(accumulators, accumulators + columns.size, accumulators + other * partial_step,
                       accumulators, std::plus());
    }
  };
  switch (code_.program.values[code_.program.gemm.value].dtype) {
    case DType::Float32: add_up(reinterpret_cast<float*>(partials)); break;
    case DType::Float64: add_up(reinterpret_cast<double*>(partials)); break;
    default: add_up(reinterpret_cast<std::uint32_t*>(partials));
  }
  finish(tiles, rows[0], columns[0], {partials, result_pitch(), 1}, memory);
}

NextPanel GemmBlocks::next_panel(const Panels& panels, const std::optional<Matrix>& plain, std::int64_t block,
                                 std::int64_t column, std::int64_t height) const {
  const Span steps = k[block];
  if (panels.are_packed && column < panels.columns.to) {
    return NextPanel::packed(panel_at(panels, steps, column), code_.packed_steps(steps.size()),
                             bytes(width_) / (panels.are_halves ? 2 : 1), height);
  }
  if (column >= columns.size || !plain || plain->column_step != 1) return {this};
  return {advanced(plain->data, bytes(steps.from * plain->row_step + column)), bytes(plain->row_step),
          kCacheLine, bytes(width_) / kCacheLine};
}

MultiplyWords GemmBlocks::prepare_left(const GemmTiles& tiles, Span row_span, Span steps,
                                       std::byte* memory) const {
  const Gemm& gemm = code_.program.gemm;
  auto* const row_offsets = reinterpret_cast<std::int64_t*>(memory + offsets_place_);
  auto* const k_offsets = row_offsets + row_span.size();
  MultiplyWords words{.k = code_.packed_steps(steps.size()),
                      .row_offsets = row_offsets,
                      .k_offsets = k_offsets,
                      .panel_width = width_};
  if (tiles.reads_left_in_place()) {
    words.left = tiles.origin(*gemm.left.in_place);
    tiles.list_offsets(*gemm.left.in_place, gemm.rows, row_span, row_offsets);
    tiles.list_offsets(*gemm.left.in_place, gemm.k,
                       {code_.packed_steps(steps.from), code_.packed_steps(steps.to)}, k_offsets);
  } else {
    const Matrix tile = tiles.pack_left(row_span, steps, memory + left_place_);
    words.left = tile.data;
    for (std::int64_t row = 0; row < row_span.size(); ++row) row_offsets[row] = row * tile.row_step;
    for (std::int64_t step = 0; step < words.k; ++step) k_offsets[step] = step * tile.column_step;
  }
  return words;
}

void GemmBlocks::sum(const GemmTiles& tiles, Span row_span, Span column_span, Span k_blocks, Panels panels,
                     std::byte* result, std::byte* memory) const {
  if (const auto stored = code_.program.gemm.right.panels) panels = weight_panels(tiles.buffer(*stored));
  const auto plain_right = tiles.plain_right();
  const std::int64_t height = row_span.size();
  for (std::int64_t block = k_blocks.from; block < k_blocks.to; ++block) {
    const Span steps = k[block];
    MultiplyWords words = prepare_left(tiles, row_span, steps, memory);
    words.result_pitch = result_pitch();
    words.accumulates = block - k_blocks.from;
    const bool left_suits_dots =
        code_.pair_dots != nullptr && (weight_suits_dots_ || rows.size >= kLeastBFloat16DotRows) &&
        !code_.pair_dots->has_tiny({words.left, row_span.size(), words.k, tiles.group_pitch(steps)});

    for (std::int64_t column = column_span.from; column < column_span.to; column += width_) {
      const Span strip{column, std::min(column + width_, column_span.to)};
      std::byte* const panel =
          panels.data != nullptr ? panel_at(panels, steps, column) : memory + panel_place_;
      if (!panels.are_packed) tiles.pack_panel(steps, strip, width_, panel, memory + spare_place_);
      words.panel = panel;
      words.result = result + bytes(column - column_span.from);
      // After the last panel, this thread most likely goes on to the next columns.
      const NextPanel next =
          strip.to < column_span.to ? next_panel(panels, plain_right, block, strip.to, height)
          : block + 1 < k_blocks.to ? next_panel(panels, plain_right, block + 1, column_span.from, height)
                                    : next_panel(panels, plain_right, 0, strip.to, height);
      const bool uses_dots =
          left_suits_dots &&
          (weight_suits_dots_ || !code_.pair_dots->has_tiny({panel, words.k, strip.size(), width_}));
      const Microkernels& microkernels = uses_dots           ? code_.pair_dots->microkernels
                                         : panels.are_halves ? code_.halves->microkernels
                                                             : code_.microkernels;
      multiply(microkernels, words, height, strip.size(), next);
    }
  }
}

void GemmBlocks::multiply(const Microkernels& microkernels, MultiplyWords words, std::int64_t height,
                          std::int64_t width, const NextPanel& next) const {
  constexpr std::int64_t kRows = Microkernels::kRows;
  words.prefetch = next.data;
  words.prefetch_step = next.step;
  for (std::int64_t runs_left = next.runs; height > 0; --runs_left) {
    // The tiles are as even as can be. One of few rows would wait for the panel, and for its multiply-adds.
    const std::int64_t tile_rows =
        height > kRows * kRows ? kRows : divide_up(height, divide_up(height, kRows));
    if (runs_left <= 0) words.prefetch_step = 0;
    if (is_grouped())
      prefetch_left(words, {tile_rows, std::min(height, tile_rows + kRows)}, code_.element_bytes);
    call(microkernels.for_tile(tile_rows, width), words);
    words.row_offsets += tile_rows;
    words.result = advanced(words.result, bytes(tile_rows * words.result_pitch));
    if (runs_left > 1) words.prefetch = advanced(words.prefetch, next.next_run);
    height -= tile_rows;
  }
}

}  // namespace tarry::cpu
