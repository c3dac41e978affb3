#include "kernels/cpu/microkernels/winograd.h"

#include <vector>

#include "kernels/cpu/jit/access.h"
#include "kernels/cpu/jit/shared_code.h"

namespace tarry::cpu {
namespace {

using Line = std::vector<Reg>;

Line input_line(const Line& d) { return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}; }

Line filter_line(const Line& g) {
  const Reg ends = g[0] + g[2];
  return {g[0], (ends + g[1]) * 0.5, (ends - g[1]) * 0.5, g[2]};
}

Line output_line(const Line& m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }

/// Transforms a square along its rows and then its columns. `get` and `put` take a row and a column.
void transform_square(int side, Line (*transform)(const Line&), const auto& get, const auto& put) {
  std::vector<Line> rows;
  for (int row = 0; row < side; ++row) {
    Line line;
    for (int column = 0; column < side; ++column) line.push_back(get(row, column));
    rows.push_back(transform(line));
  }
  for (int column = 0; column < std::ssize(rows.front()); ++column) {
    Line line;
    for (const Line& row : rows) line.push_back(row[column]);
    line = transform(line);
    for (int row = 0; row < std::ssize(line); ++row) put(row, column, line[row]);
  }
}

Place floats_at(Ir& ir, int word) { return {ir.pointer_word(word), DType::Float32, ir.literal(0)}; }

/// The same place, as a base of its own. The places after it then share their offsets.
Place rebased(const Place& place) { return {place.pointer(), place.dtype, place.offset.like(0)}; }

void emit_input(Ir& ir) {
  using Words = WinogradInputWords;
  const int lanes = ir.set().lanes();
  const Reg zero = ir.literal(0);
  const Reg tiles = ir.word(TARRY_WORD_OF(Words, tiles));
  const Reg channels = ir.word(TARRY_WORD_OF(Words, channels));
  const Reg column_step = ir.word(TARRY_WORD_OF(Words, column_step));
  ir.count(zero, tiles, 1, [&](const Reg& tile) {
    const Reg last_row = ir.word(TARRY_WORD_OF(Words, last_row));
    const Reg last_column = select(tile + 1 < tiles, zero + 3, ir.word(TARRY_WORD_OF(Words, last_column)));
    ir.count(zero, channels, lanes, [&](const Reg& channel) {
      const Place from =
          rebased(floats_at(ir, TARRY_WORD_OF(Words, pixels)) + (tile * 2 * column_step + channel));
      const Place to = rebased(floats_at(ir, TARRY_WORD_OF(Words, components)) +
                               (tile * ir.word(TARRY_WORD_OF(Words, tile_step)) + channel));
      const Reg mask = lanes_between(zero, channels - channel, lanes);
      const auto get = [&](int row, int column) {
        const Reg down = (row < 3 ? zero + row : last_row) * ir.word(TARRY_WORD_OF(Words, row_step));
        return load(rebased(from + down) + (column < 3 ? zero + column : last_column) * column_step, lanes,
                    mask);
      };
      transform_square(4, input_line, get, [&](int row, int column, const Reg& value) {
        store(to + ir.word(TARRY_WORD_OF(Words, component_step)) * (4 * row + column), value);
      });
    });
  });
}

void emit_filter(Ir& ir) {
  using Words = WinogradFilterWords;
  const int lanes = ir.set().lanes();
  ir.count(ir.literal(0), ir.word(TARRY_WORD_OF(Words, count)), lanes, [&](const Reg& first) {
    const Place from = rebased(floats_at(ir, TARRY_WORD_OF(Words, taps)) + first);
    const Place to = rebased(floats_at(ir, TARRY_WORD_OF(Words, components)) + first);
    const auto get = [&](int row, int column) {
      return load(from + ir.word(TARRY_WORD_OF(Words, tap_step)) * (3 * row + column), lanes);
    };
    transform_square(3, filter_line, get, [&](int row, int column, const Reg& value) {
      store(to + ir.word(TARRY_WORD_OF(Words, component_step)) * (4 * row + column), value);
    });
  });
}

void emit_output(Ir& ir) {
  using Words = WinogradOutputWords;
  const int lanes = ir.set().lanes();
  const Reg zero = ir.literal(0);
  const Reg pitch = ir.word(TARRY_WORD_OF(Words, pitch));
  // Zero times an output is NaN unless the output is finite.
  const Reg zeros = splat(ir.literal(0, DType::Float32), lanes);
  const Variable witness = ir.variable(zeros);
  ir.count(zero, ir.word(TARRY_WORD_OF(Words, tiles)), 1, [&](const Reg& tile) {
    ir.count(zero, ir.word(TARRY_WORD_OF(Words, columns)), lanes, [&](const Reg& first) {
      const Place from = rebased(floats_at(ir, TARRY_WORD_OF(Words, components)) + (tile * pitch + first));
      const Place to = rebased(floats_at(ir, TARRY_WORD_OF(Words, pixels)) + (tile * 2 * pitch + first));
      const auto get = [&](int row, int column) {
        return load(from + ir.word(TARRY_WORD_OF(Words, component_step)) * (4 * row + column), lanes);
      };
      Reg total;
      transform_square(4, output_line, get, [&](int row, int column, const Reg& value) {
        store(to + (ir.word(TARRY_WORD_OF(Words, row_step)) * row + pitch * column), value);
        total = total ? total + value : value;
      });
      witness.set(witness.get() + total * zeros);
    });
  });
  store({ir.pointer_word(TARRY_WORD_OF(Words, is_finite)), DType::Bool, zero},
        ~any_lane(is_nan(witness.get())));
}

}  // namespace

const WinogradTransforms& winograd_transforms(const InstructionSet& set) {
  return once<WinogradTransforms>(set, DType::Float32, [&](WinogradTransforms& all) {
    Ir ir(set);
    ir.function("winograd_input", [&] { emit_input(ir); });
    ir.function("winograd_filter", [&] { emit_filter(ir); });
    ir.function("winograd_output", [&] { emit_output(ir); });
    const auto code = compile(set, ir.module());
    all = {code->function<Entry>("winograd_input"), code->function<Entry>("winograd_filter"),
           code->function<Entry>("winograd_output")};
    return Modules{code};
  });
}

}  // namespace tarry::cpu
