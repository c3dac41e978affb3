#include "kernels/cpu/microkernels/transpose.h"

#include "kernels/cpu/jit/access.h"
#include "kernels/cpu/jit/shared_code.h"

namespace tarry::cpu {
namespace {

void emit_transpose(Ir& ir, DType dtype) {
  const int size = ir.set().vector_bytes / std::max(4, size_of(dtype));
  const Reg zero = ir.literal(0);
  const Place to{ir.pointer_word(TARRY_WORD_OF(TransposeWords, to)), dtype, zero};
  const Place from{ir.pointer_word(TARRY_WORD_OF(TransposeWords, from)), dtype, zero};
  const Reg to_pitch = ir.word(TARRY_WORD_OF(TransposeWords, to_pitch));
  const Reg from_pitch = ir.word(TARRY_WORD_OF(TransposeWords, from_pitch));
  const Reg rows = ir.word(TARRY_WORD_OF(TransposeWords, rows));
  const Reg columns = ir.word(TARRY_WORD_OF(TransposeWords, columns));

  const auto square = [&](const Reg& row, const Reg& column, bool is_whole) {
    // At an edge, the lines that do not exist repeat the last one that does.
    const auto line = [&](const Reg& first, int step, const Reg& end) {
      return is_whole ? first + step : lesser(first + step, end - 1);
    };
    const Reg read_mask = is_whole ? Reg() : lanes_between(zero, rows - row, size);
    const Reg write_mask = is_whole ? Reg() : lanes_between(zero, columns - column, size);
    std::vector<Reg> lines;
    for (int step = 0; step < size; ++step) {
      const Place source = from + (line(column, step, columns) * from_pitch + row);
      lines.push_back(load(source, size, read_mask));
      if (is_whole) prefetch(source + from_pitch * size, 1);
    }
    lines = transposed(lines);
    for (int step = size - 1; step >= 0; --step)
      store(to + (line(row, step, rows) * to_pitch + column), lines[step], write_mask);
  };
  ir.count(zero, columns, size, [&](const Reg& column) {
    ir.count(zero, rows, size, [&](const Reg& row) {
      ir.branch((row + size <= rows) & (column + size <= columns), [&] { square(row, column, true); },
                [&] { square(row, column, false); });
    });
  });
}

}  // namespace

// Interleaving each row with the one half way down, once for each bit of the size, transposes a square.
std::vector<Reg> transposed(std::vector<Reg> rows) {
  const int size = static_cast<int>(rows.size());
  const int lanes = rows.front().lanes;
  for (int stage = 1; stage < size; stage *= 2) {
    std::vector<Reg> next;
    for (int row = 0; row < size; ++row) {
      std::vector<int> picks(lanes);
      for (int lane = 0; lane < lanes; ++lane)
        picks[lane] = lane % 2 * lanes + lane / size * size + row % 2 * size / 2 + lane % size / 2;
      next.push_back(pick_lanes(rows[row / 2], rows[row / 2 + size / 2], picks));
    }
    rows = std::move(next);
  }
  return rows;
}

Entry* transpose_function(int element_bytes, const InstructionSet& set) {
  return shared_function(set, "transpose", element_bytes, emit_transpose);
}

}  // namespace tarry::cpu
