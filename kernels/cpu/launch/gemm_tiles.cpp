#include "kernels/cpu/launch/gemm_tiles.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/cpu/microkernels/integer_gemm.h"

namespace tarry::cpu {
namespace {

const HalfPanels* half_panels_for(const GemmOperand& right, TileFormat format, const InstructionSet& set) {
  if (right.encoding != GemmOperand::Encoding::Widened || !(right.in_place || right.panels)) return nullptr;
  if (format == TileFormat::Int16Pairs) return &byte_pair_panels(right.dtype, set);
  return format == TileFormat::Plain && is_float(right.dtype) ? &half_panels(right.dtype, set) : nullptr;
}

}  // namespace

const Microkernels& microkernels_for(const Program& program, const InstructionSet& set) {
  switch (tile_format(program.gemm, set)) {
    case TileFormat::BFloat16Pairs: return exact_pair_microkernels(set);
    case TileFormat::Int16Pairs: return int16_pair_microkernels(set);
    case TileFormat::ByteQuads: return byte_quad_microkernels(program.gemm.left.dtype, set);
    case TileFormat::Plain: break;
  }
  return microkernels(program.values[program.gemm.value].dtype, set);
}

GemmCode::GemmCode(const Program& program)
    : CompiledProgram(program),
      GemmAccess(program),
      element_bytes(size_of(program.values[program.gemm.value].dtype)),
      format(tile_format(program.gemm, set)),
      group(group_size(format)),
      halves(half_panels_for(program.gemm.right, format, set)),
      left(left_in_place ? nullptr : code->function<Entry>("left")),
      right(right_is_computed ? code->function<Entry>("right") : nullptr),
      microkernels(microkernels_for(program, set)),
      pair_dots(format == TileFormat::BFloat16Pairs ? &cpu::pair_dots(set) : nullptr),
      transpose(right_along_k || body_along_rows || (group > 1 && right_is_computed)
                    ? transpose_function(element_bytes, set)
                    : nullptr),
      transpose_steps(group > 1 && (!left_along_k || (right_is_computed && !right_along_k))
                          ? transpose_function(element_bytes / group, set)
                          : nullptr) {}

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
  const bool is_in_groups = axes.back() == gemm_.k.back();
  const std::int64_t length = code_.extent(axes.back(), launch_) / (is_in_groups ? code_.group : 1);
  const std::int64_t step = step_of(operand, axes.back()) / (is_in_groups ? 1 : code_.group);
  for (std::int64_t line = span.from / length; line * length < span.to; ++line) {
    std::int64_t start = 0;
    list_offsets(operand, axes.first(axes.size() - 1), {line, line + 1}, &start);
    const std::int64_t end = std::min(length, span.to - line * length);
    for (std::int64_t index = std::max<std::int64_t>(0, span.from - line * length); index < end; ++index)
      *offsets++ = start + index * step;
  }
}

/// Whether memory has the left operand's bytes in whole quads, as a matrix with a K of 384 has, or an image
/// with its 64 channels last.
bool GemmTiles::has_left_in_groups() const {
  if (code_.format != TileFormat::ByteQuads || !gemm_.left.in_place) return false;
  const AxisId last = gemm_.k.back();
  const auto keeps_groups = [&](AxisId axis) {
    const std::int64_t step = step_of(*gemm_.left.in_place, axis);
    return axis == last ? step == 1 && code_.extent(axis, launch_) % code_.group == 0
                        : step % code_.group == 0;
  };
  return std::ranges::all_of(gemm_.k, keeps_groups) && std::ranges::all_of(gemm_.rows, keeps_groups);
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
                     std::bit_cast<std::int64_t>(&code_.microkernels), std::ssize(gemm_.k),
                     std::ssize(gemm_.columns)};
  for (const auto* axes : {&gemm_.k, &gemm_.columns, &gemm_.batch}) {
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
                               first * (code_.element_bytes / (nest == code_.body ? 1 : code_.group));
  code_.for_each_box(row_axes, rows, launch_, words_, [&] {
    code_.for_each_box(column_axes, columns, launch_, words_, [&] { nest(words_); });
  });
}

/// Computes an operand as [rows or columns][groups along K]. Zeros fill the last group.
Matrix GemmTiles::pack_groups(Entry* nest, bool along_k, AxisList axes, Span lines, Span k,
                              std::byte* memory) const {
  const std::int64_t step_bytes = code_.element_bytes / code_.group;
  const std::int64_t pitch = code_.group * group_pitch(k);
  if (along_k) {
    run(nest, {memory, pitch, 1}, axes, lines, gemm_.k, k);
  } else {
    std::byte* const across = memory + lines.size() * pitch * step_bytes;
    run(nest, {across, 1, lines.size()}, axes, lines, gemm_.k, k);
    call(code_.transpose_steps, TransposeWords{memory, pitch, across, lines.size(), lines.size(), k.size()});
  }
  if (const std::int64_t missing = round_up(k.size(), code_.group) - k.size(); missing > 0) {
    for (std::int64_t line = 0; line < lines.size(); ++line)
      std::memset(memory + (line * pitch + k.size()) * step_bytes, 0, missing * step_bytes);
  }
  return {memory, group_pitch(k), 1};
}

Matrix GemmTiles::pack_left(Span rows, Span k, std::byte* memory) const {
  if (code_.group > 1) return pack_groups(code_.left, code_.left_along_k, gemm_.rows, rows, k, memory);
  const Matrix tile =
      code_.left_along_k ? Matrix{memory, k.size() + kPadding, 1} : Matrix{memory, 1, rows.size() + kPadding};
  run(code_.left, tile, gemm_.rows, rows, gemm_.k, k);
  return tile;
}

void GemmTiles::pack_panel(Span k, Span columns, std::int64_t width, std::byte* panel,
                           std::byte* spare) const {
  Matrix source{spare, 1, k.size() + kPadding};
  if (code_.right_is_matrix) {
    source = plain_right().value();
    source.data += (k.from * source.row_step + columns.from * source.column_step) * code_.element_bytes;
    if (!code_.right_along_k)
      return call(code_.microkernels.pack,
                  PackWords{panel, width, source.data, source.row_step, k.size(), columns.size()});
  }

  // The lanes past the last column are multiplied too, and stale bytes there could be slow subnormals.
  if (columns.size() % code_.microkernels.lanes != 0)
    std::memset(panel, 0, code_.packed_steps(k.size()) * width * code_.element_bytes);
  if (code_.group > 1) {
    const Matrix groups = pack_groups(code_.right, code_.right_along_k, gemm_.columns, columns, k, spare);
    return call(code_.transpose, TransposeWords{panel, width, groups.data, groups.row_step,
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
