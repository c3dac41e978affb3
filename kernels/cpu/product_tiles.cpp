#include "kernels/cpu/product_tiles.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tarry::cpu {
namespace {

bool runs_along_depth(const Program& program, const Block& nest) {
  AxisId innermost = kNoAxis;
  for (const Block* block = &nest; block->back().kind == Statement::Kind::Loop;) {
    const Loop& loop = program.loops[block->back().id];
    innermost = loop.axis;
    block = &loop.body;
  }
  return std::ranges::count(program.product.depth, innermost) > 0;
}

}  // namespace

ProductCode::ProductCode(const Program& program)
    : CompiledProgram(program),
      element_bytes(size_of(program.values[program.product.value].dtype)),
      left(code->function<Entry>("left")),
      right(code->function<Entry>("right")),
      multipliers(cpu::multipliers(program.values[program.product.value].dtype, set)),
      left_along_depth(runs_along_depth(program, program.product.left_tile)),
      right_along_depth(runs_along_depth(program, program.product.right_tile)),
      turn(right_along_depth ? turn_function(element_bytes, set) : nullptr) {}

ProductTiles::ProductTiles(const ProductCode& code, const Launch& launch, std::int64_t* words,
                           std::int64_t batch)
    : code_(code), product_(code.program.product), launch_(launch), words_(words) {
  code.start_words(launch, words);
  for (auto axis = product_.batch.rbegin(); axis != product_.batch.rend(); ++axis) {
    const std::int64_t extent = code.extent(*axis, launch);
    words[code.words.from(*axis)] = batch % extent;
    words[code.words.to(*axis)] = batch % extent + 1;
    batch /= extent;
  }
}

std::optional<Matrix> ProductTiles::plain_left() const {
  return plain(product_.left, product_.rows, product_.depth);
}
std::optional<Matrix> ProductTiles::plain_right() const {
  return plain(product_.right, product_.depth, product_.columns);
}

std::optional<Matrix> ProductTiles::plain(ValueId operand, AxisList rows, AxisList columns) const {
  const Program& program = code_.program;
  const Value& load = program.values[operand];
  if (load.kind != ValueKind::Load || load.operands[1] != kNoValue || rows.size() > 1 || columns.size() > 1)
    return {};
  if (!program.is_plain(load.operands[0])) return {};
  const Value& offset = program.values[load.operands[0]];
  Matrix matrix{std::bit_cast<std::byte*>(words_[load.slot]), 0, 0};
  std::int64_t start = program.integer(offset.operands[0], words_);
  for (const auto& [factor, variable] : offset.terms) {
    const AxisId axis = program.values[variable].slot;
    const std::int64_t step = program.integer(factor, words_);
    if (!rows.empty() && axis == rows.front()) {
      matrix.row_step = step;
    } else if (!columns.empty() && axis == columns.front()) {
      matrix.column_step = step;
    } else {
      start += step * words_[code_.words.from(axis)];
    }
  }
  matrix.data += start * code_.element_bytes;
  return matrix;
}

void ProductTiles::run(Entry* nest, const Matrix& tile, AxisList row_axes, Span rows, AxisList column_axes,
                       Span columns) const {
  const auto set_steps = [&](AxisList axes, std::int64_t step) {
    for (auto axis = axes.rbegin(); axis != axes.rend(); step *= code_.extent(*axis++, launch_)) {
      words_[code_.words.tile_step(*axis)] = step;
    }
  };
  set_steps(row_axes, tile.row_step);
  set_steps(column_axes, tile.column_step);
  const std::int64_t first = rows.from * tile.row_step + columns.from * tile.column_step;
  words_[code_.words.tile()] = std::bit_cast<std::int64_t>(tile.data) - first * code_.element_bytes;
  code_.for_each_box(row_axes, rows, launch_, words_, [&] {
    code_.for_each_box(column_axes, columns, launch_, words_, [&] { nest(words_); });
  });
}

Matrix ProductTiles::pack_left(Span rows, Span depth, std::byte* memory) const {
  const Matrix tile = code_.left_along_depth ? Matrix{memory, depth.size() + kPadding, 1}
                                             : Matrix{memory, 1, rows.size() + kPadding};
  run(code_.left, tile, product_.rows, rows, product_.depth, depth);
  return tile;
}

void ProductTiles::pack_panel(Span depth, Span columns, std::byte* panel, std::byte* spare) const {
  const std::int64_t width = code_.multipliers.columns;
  // The lanes past the last column are multiplied too, and stale bytes there could be slow subnormals.
  if (columns.size() % code_.multipliers.lanes != 0)
    std::memset(panel, 0, depth.size() * width * code_.element_bytes);
  if (!code_.right_along_depth)
    return run(code_.right, {panel, width, 1}, product_.depth, depth, product_.columns, columns);

  Matrix source{spare, 1, depth.size() + kPadding};
  if (const auto matrix = plain_right(); matrix && matrix->row_step == 1) {
    source = {matrix->data + (depth.from + columns.from * matrix->column_step) * code_.element_bytes, 1,
              matrix->column_step};
  } else {
    run(code_.right, source, product_.depth, depth, product_.columns, columns);
  }
  call(code_.turn, TurnWords{panel, width, source.data, source.column_step, depth.size(), columns.size()});
}

void ProductTiles::finish(Span rows, Span columns, const Matrix& result) const {
  run(code_.body, result, product_.rows, rows, product_.columns, columns);
  if (words_[code_.words.streaming()] != 0) finish_streaming();
}

}  // namespace tarry::cpu
