// The parts of a product that attention needs, which leaves out some columns of its first GEMM and some steps
// of its second.

#include <numeric>

#include "kernels/cpu/launch/gemm_blocks.h"

namespace tarry::cpu {

void GemmBlocks::pack_right(const GemmTiles& tiles, std::byte* packed, std::byte* memory) const {
  if (code_.program.gemm.right.panels) return;
  for (std::int64_t block = 0; block < k.blocks(); ++block) {
    for (std::int64_t column = 0; column < columns.size; column += width_) {
      tiles.pack_panel(k[block], {column, std::min(column + width_, columns.size)}, width_,
                       panel_at({packed, columns[0]}, k[block], column), memory + spare_place_);
    }
  }
}

Matrix GemmBlocks::sum_columns(const GemmTiles& tiles, Span row_span, Span column_span, std::byte* packed,
                               std::byte* memory) const {
  std::byte* const result = memory + result_place_;
  sum(tiles, row_span, column_span, {0, k.blocks()}, {packed, columns[0], true},
      result + bytes(column_span.from), memory);
  return {result, result_pitch(), 1};
}

Matrix GemmBlocks::sum_steps(const GemmTiles& tiles, const Matrix& left, std::int64_t height, Span steps,
                             std::byte* packed, std::byte* memory) const {
  const auto stored = code_.program.gemm.right.panels;
  const Panels panels = stored ? weight_panels(tiles.buffer(*stored)) : Panels{packed, columns[0], true};
  const Microkernels& microkernels = panels.are_halves ? code_.halves->microkernels : code_.microkernels;
  const Side parts(steps.size(), k.block, 1);
  auto* const row_offsets = reinterpret_cast<std::int64_t*>(memory + offsets_place_);
  auto* const k_offsets = row_offsets + height;
  for (std::int64_t row = 0; row < height; ++row) row_offsets[row] = row * left.row_step;
  std::iota(k_offsets, k_offsets + parts.block, 0);

  for (std::int64_t column = 0; column < columns.size; column += width_) {
    for (std::int64_t part = 0; part < parts.blocks(); ++part) {
      const Span some{steps.from + parts[part].from, steps.from + parts[part].to};
      const MultiplyWords words{.k = some.size(),
                                .left = left.data + bytes(some.from),
                                .row_offsets = row_offsets,
                                .k_offsets = k_offsets,
                                .panel = panel_at(panels, some, column),
                                .panel_width = width_,
                                .result = memory + result_place_ + bytes(column),
                                .result_pitch = result_pitch(),
                                .accumulates = part};
      multiply(microkernels, words, height, std::min(width_, columns.size - column),
               NextPanel::packed(panel_at(panels, {some.to, some.to}, column), some.size(), bytes(width_),
                                 height));
    }
  }
  return {memory + result_place_, result_pitch(), 1};
}

}  // namespace tarry::cpu
