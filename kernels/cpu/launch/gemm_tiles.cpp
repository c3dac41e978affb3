#include "kernels/cpu/launch/gemm_tiles.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tarry::cpu {

const Microkernels& microkernels_for(const Program& program, const InstructionSet& set) {
  return multiplies_pairs(program.gemm, set) ? exact_pair_microkernels(set)
                                             : microkernels(program.values[program.gemm.value].dtype, set);
}

GemmCode::GemmCode(const Program& program)
    : CompiledProgram(program),
      GemmAccess(program),
      element_bytes(size_of(program.values[program.gemm.value].dtype)),
      in_pairs(multiplies_pairs(program.gemm, set)),
      halves(!in_pairs && program.gemm.right.encoding == GemmOperand::Encoding::Widened &&
                     program.gemm.right.in_place
                 ? &half_panels(program.gemm.right.dtype, set)
                 : nullptr),
      left(left_in_place ? nullptr : code->function<Entry>("left")),
      right(right_is_computed ? code->function<Entry>("right") : nullptr),
      microkernels(microkernels_for(program, set)),
      pair_dots(in_pairs ? &cpu::pair_dots(set) : nullptr),
      transpose(right_along_k || body_along_rows || in_pairs ? transpose_function(element_bytes, set)
                                                             : nullptr),
      transpose_halves(in_pairs ? transpose_function(2, set) : nullptr) {}

GemmTiles::GemmTiles(const GemmCode& code, const Launch& launch, std::int64_t* words, std::int64_t batch)
    : code_(code), gemm_(code.program.gemm), launch_(launch), words_(words) {
  code.start_words(launch, words);
  for (auto axis = gemm_.batch.rbegin(); axis != gemm_.batch.rend(); ++axis) {
    const std::int64_t extent = code.extent(*axis, launch);
    words[code.words.from(*axis)] = batch % extent;
    words[code.words.to(*axis)] = batch % extent + 1;
    batch /= extent;
  }
}

std::byte* GemmTiles::origin(Location operand) const {
  std::int64_t start = code_.start_of(operand, words_);
  for (const AxisId axis : gemm_.batch) start += step_of(operand, axis) * words_[code_.words.from(axis)];
  return std::bit_cast<std::byte*>(words_[operand.buffer] +
                                   start * size_of(code_.program.buffers[operand.buffer]));
}

void GemmTiles::list_offsets(Location operand, AxisList axes, Span span, std::int64_t* offsets) const {
  if (axes.empty()) return static_cast<void>(*offsets = 0);
  const std::int64_t length = code_.extent(axes.back(), launch_);
  const std::int64_t step = step_of(operand, axes.back());
  for (std::int64_t line = span.from / length; line * length < span.to; ++line) {
    std::int64_t start = 0;
    list_offsets(operand, axes.first(axes.size() - 1), {line, line + 1}, &start);
    const std::int64_t end = std::min(length, span.to - line * length);
    for (std::int64_t index = std::max<std::int64_t>(0, span.from - line * length); index < end; ++index)
      *offsets++ = start + index * step;
  }
}

std::optional<Matrix> GemmTiles::plain_right() const {
  if (!gemm_.right.is_plain_in_place() || gemm_.k.size() != 1 || gemm_.columns.size() != 1) return {};
  const Location right = *gemm_.right.in_place;
  return Matrix{origin(right), step_of(right, gemm_.k.front()), step_of(right, gemm_.columns.front())};
}

std::vector<std::int64_t> GemmTiles::right_layout() const {
  if (!gemm_.right.in_place || gemm_.right.is_quantized()) return {};
  const Location right = *gemm_.right.in_place;
  std::vector layout{std::bit_cast<std::int64_t>(origin(right)),
                     std::bit_cast<std::int64_t>(&code_.microkernels), std::ssize(gemm_.k)};
  for (const auto* axes : {&gemm_.k, &gemm_.columns}) {
    for (const AxisId axis : *axes)
      layout.insert(layout.end(), {code_.extent(axis, launch_), step_of(right, axis)});
  }
  return layout;
}

void GemmTiles::run(Entry* nest, const Matrix& tile, AxisList row_axes, Span rows, AxisList column_axes,
                    Span columns) const {
  const auto set_steps = [&](AxisList axes, std::int64_t step) {
    for (auto axis = axes.rbegin(); axis != axes.rend(); step *= code_.extent(*axis++, launch_)) {
      words_[code_.words.tile_step(*axis)] = step;
    }
  };
  set_steps(row_axes, tile.row_step);
  set_steps(column_axes, tile.column_step);
  const std::int64_t first = rows.from * tile.row_step + columns.from * tile.column_step;
  words_[code_.words.tile()] = std::bit_cast<std::int64_t>(tile.data) -
                               first * (code_.in_pairs && nest != code_.body ? 2 : code_.element_bytes);
  code_.for_each_box(row_axes, rows, launch_, words_, [&] {
    code_.for_each_box(column_axes, columns, launch_, words_, [&] { nest(words_); });
  });
}

/// Computes an operand as [rows or columns][pairs along K]. An odd last step is paired with a zero.
Matrix GemmTiles::pack_pairs(Entry* nest, bool along_k, AxisList axes, Span lines, Span k,
                             std::byte* memory) const {
  constexpr std::int64_t kHalfBytes = 2;
  const std::int64_t pitch = 2 * pair_pitch(k);
  if (along_k) {
    run(nest, {memory, pitch, 1}, axes, lines, gemm_.k, k);
  } else {
    std::byte* const across = memory + lines.size() * pitch * kHalfBytes;
    run(nest, {across, 1, lines.size()}, axes, lines, gemm_.k, k);
    call(code_.transpose_halves, TransposeWords{memory, pitch, across, lines.size(), lines.size(), k.size()});
  }
  for (std::int64_t line = 0; line < lines.size() * (k.size() % 2); ++line)
    std::memset(memory + (line * pitch + k.size()) * kHalfBytes, 0, kHalfBytes);
  return {memory, pitch / 2, 1};
}

Matrix GemmTiles::pack_left(Span rows, Span k, std::byte* memory) const {
  if (code_.in_pairs) return pack_pairs(code_.left, code_.left_along_k, gemm_.rows, rows, k, memory);
  const Matrix tile =
      code_.left_along_k ? Matrix{memory, k.size() + kPadding, 1} : Matrix{memory, 1, rows.size() + kPadding};
  run(code_.left, tile, gemm_.rows, rows, gemm_.k, k);
  return tile;
}

void GemmTiles::pack_panel(Span k, Span columns, std::byte* panel, std::byte* spare) const {
  Matrix source{spare, 1, k.size() + kPadding};
  if (code_.right_is_matrix) {
    source = plain_right().value();
    source.data += (k.from * source.row_step + columns.from * source.column_step) * code_.element_bytes;
    if (!code_.right_along_k)
      return call(code_.microkernels.pack,
                  PackWords{panel, source.data, source.row_step, k.size(), columns.size()});
  }

  const std::int64_t width = code_.microkernels.columns;
  // The lanes past the last column are multiplied too, and stale bytes there could be slow subnormals.
  if (columns.size() % code_.microkernels.lanes != 0)
    std::memset(panel, 0, code_.packed_steps(k.size()) * width * code_.element_bytes);
  if (code_.in_pairs) {
    const Matrix pairs = pack_pairs(code_.right, code_.right_along_k, gemm_.columns, columns, k, spare);
    return call(code_.transpose, TransposeWords{panel, width, pairs.data, pairs.row_step,
                                                code_.packed_steps(k.size()), columns.size()});
  }
  if (!code_.right_along_k) return run(code_.right, {panel, width, 1}, gemm_.k, k, gemm_.columns, columns);
  if (!code_.right_is_matrix) run(code_.right, source, gemm_.k, k, gemm_.columns, columns);
  call(code_.transpose,
       TransposeWords{panel, width, source.data, source.column_step, k.size(), columns.size()});
}

void GemmTiles::finish(Span rows, Span columns, Matrix sums, std::byte* spare) const {
  if (code_.body_along_rows) {
    const std::int64_t pitch = rows.size() + kPadding;
    call(code_.transpose,
         TransposeWords{spare, pitch, sums.data, sums.row_step, columns.size(), rows.size()});
    sums = {spare, 1, pitch};
  }
  run(code_.body, sums, gemm_.rows, rows, gemm_.columns, columns);
  if (words_[code_.words.non_temporal()] != 0) fence_non_temporal();
}

}  // namespace tarry::cpu
