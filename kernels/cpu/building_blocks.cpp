#include "kernels/cpu/building_blocks.h"

#include <bit>
#include <cstddef>
#include <map>
#include <mutex>

#include <fmt/format.h>

#include "kernels/cpu/access.h"
#include "kernels/cpu/jit.h"
#include "kernels/cpu/scalar_ops.h"

namespace tarry::cpu {
namespace {

#define WORD_OF(Arguments, field) static_cast<int>(offsetof(Arguments, field) / sizeof(std::int64_t))

/// Interleaving each row with the one half way down, once for each bit of the size, transposes a square.
std::vector<Reg> transposed(std::vector<Reg> rows) {
  const int size = static_cast<int>(rows.size());
  for (int stage = 1; stage < size; stage *= 2) {
    std::vector<Reg> next;
    for (int row = 0; row < size; ++row) {
      std::vector<int> picks(size);
      for (int lane = 0; lane < size; ++lane) picks[lane] = lane % 2 * size + row % 2 * size / 2 + lane / 2;
      next.push_back(pick_lanes(rows[row / 2], rows[row / 2 + size / 2], picks));
    }
    rows = std::move(next);
  }
  return rows;
}

void emit_turn(Ir& ir, DType dtype) {
  const int size = ir.set().vector_bytes / std::max(4, size_of(dtype));
  const Reg zero = ir.literal(0);
  const Place to{ir.pointer_word(WORD_OF(TurnWords, to)), dtype, zero};
  const Place from{ir.pointer_word(WORD_OF(TurnWords, from)), dtype, zero};
  const Reg to_pitch = ir.word(WORD_OF(TurnWords, to_pitch));
  const Reg from_pitch = ir.word(WORD_OF(TurnWords, from_pitch));
  const Reg rows = ir.word(WORD_OF(TurnWords, rows));
  const Reg columns = ir.word(WORD_OF(TurnWords, columns));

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

Reg add_pair_products(const Reg& a, const Reg& b, const Reg& sum) {
  Ir& ir = *sum.ir;
  const auto halves = [&](const Reg& pairs) {
    return "<32 x bfloat> " +
           ir.emit(DType::BFloat16, 32, fmt::format("bitcast {} to <32 x bfloat>", typed(pairs))).name;
  };
  const std::string left = halves(a);
  const std::string right = halves(b);
  ir.declare(
      "declare <16 x float> @llvm.x86.avx512bf16.dpbf16ps.512(<16 x float>, <32 x bfloat>, <32 x bfloat>)");
  return ir.emit(sum.dtype, sum.lanes,
                 fmt::format("call <16 x float> @llvm.x86.avx512bf16.dpbf16ps.512({}, {}, {})", typed(sum),
                             left, right));
}

void emit_narrow(Ir& ir, DType half) {
  const int lanes = ir.set().lanes();
  ir.count(ir.literal(0), ir.word(WORD_OF(NarrowWords, count)), lanes, [&](const Reg& first) {
    const Reg given = load({ir.pointer_word(WORD_OF(NarrowWords, from)), DType::Float32, first}, lanes);
    store({ir.pointer_word(WORD_OF(NarrowWords, to)), half, first}, apply(ScalarOp::Cast, half, {given}));
  });
}

void emit_multiply(Ir& ir, DType operands, std::optional<DType> half, const Multipliers& shape, int rows,
                   int vectors) {
  const DType dtype = operands == DType::BFloat16 ? DType::Float32 : operands;
  const Reg zero = ir.literal(0);
  const Place left{ir.pointer_word(WORD_OF(MultiplyWords, left)), dtype, zero};
  const Place panel{ir.pointer_word(WORD_OF(MultiplyWords, panel)), half.value_or(dtype), zero};
  const Place result{ir.pointer_word(WORD_OF(MultiplyWords, result)), dtype, zero};
  const Place ahead{ir.pointer_word(WORD_OF(MultiplyWords, prefetch)), DType::UInt8, zero};

  const auto offset = [&](int table, const Reg& index) {
    return load({ir.pointer_word(table), DType::Int64, index});
  };
  std::vector<Pointer> left_rows;
  while (std::ssize(left_rows) < rows)
    left_rows.push_back(
        (left + offset(WORD_OF(MultiplyWords, row_offsets), zero + std::ssize(left_rows))).pointer());

  std::vector<Variable> sums;
  while (std::ssize(sums) < rows * vectors)
    sums.push_back(ir.variable(spread(ir.literal(0, dtype), shape.lanes)));
  ir.count(zero, ir.word(WORD_OF(MultiplyWords, depth)), 1, [&](const Reg& step) {
    prefetch(ahead + step * ir.word(WORD_OF(MultiplyWords, prefetch_step)), 2);
    std::vector<Reg> right;
    while (std::ssize(right) < vectors) {
      const Reg held = load(panel + (step * shape.columns + std::ssize(right) * shape.lanes), shape.lanes);
      right.push_back(apply(ScalarOp::Cast, dtype, {held}));
    }
    const Reg column = offset(WORD_OF(MultiplyWords, depth_offsets), step);
    for (int row = 0; row < rows; ++row) {
      const Reg factor = spread(load({left_rows[row], dtype, column}), shape.lanes);
      for (int vector = 0; vector < vectors; ++vector) {
        const Variable& sum = sums[row * vectors + vector];
        sum.set(operands == dtype ? intrinsic("fmuladd", {factor, right[vector], sum.get()})
                                  : add_pair_products(factor, right[vector], sum.get()));
      }
    }
  });

  const auto place_of = [&](int sum) {
    return result +
           (ir.word(WORD_OF(MultiplyWords, result_pitch)) * (sum / vectors) + sum % vectors * shape.lanes);
  };
  ir.branch(ir.word(WORD_OF(MultiplyWords, accumulates)) > 0, [&] {
    for (int sum = 0; sum < rows * vectors; ++sum)
      sums[sum].set(sums[sum].get() + load(place_of(sum), shape.lanes));
  });
  for (int sum = 0; sum < rows * vectors; ++sum) store(place_of(sum), sums[sum].get());
}

#undef WORD_OF

/// Adds the tiles to a module, and compiles it.
std::shared_ptr<const Code> build_multipliers(Ir& ir, DType dtype, std::optional<DType> half,
                                              Multipliers& all) {
  const InstructionSet& set = ir.set();
  const int most_vectors = set.vector_registers / 8;
  all.lanes = set.vector_bytes / std::max(4, size_of(dtype));
  all.columns = most_vectors * all.lanes;
  const auto for_each_tile = [&](auto visit) {
    for (int rows = 1; rows <= Multipliers::kRows; ++rows) {
      for (int vectors = 1; vectors <= most_vectors; ++vectors)
        visit(rows, vectors, fmt::format("multiply_{}x{}", rows, vectors));
    }
  };
  for_each_tile([&](int rows, int vectors, const std::string& name) {
    ir.function(name, [&] { emit_multiply(ir, dtype, half, all, rows, vectors); });
  });
  auto code = compile(set, ir.module());
  for_each_tile([&](int rows, int vectors, const std::string& name) {
    all.tiles[rows - 1][vectors - 1] = code->function<Entry>(name);
  });
  return code;
}

/// Builds a thing once for each instruction set and dtype, and keeps its code loaded.
template <class Thing>
const Thing& once(const InstructionSet& set, DType dtype, auto build) {
  static std::mutex mutex;
  static std::map<std::pair<const InstructionSet*, DType>, std::pair<Thing, std::shared_ptr<const Code>>>
      built;
  const std::lock_guard lock(mutex);
  auto& [thing, code] = built[{&set, dtype}];
  if (!code) code = build(thing);
  return thing;
}

}  // namespace

Entry* turn_function(int element_bytes, const InstructionSet& set) {
  const auto dtype =
      static_cast<DType>(static_cast<int>(DType::UInt8) + std::countr_zero<unsigned>(element_bytes));
  return once<Entry*>(set, dtype, [&](Entry*& entry) {
    Ir ir(set);
    ir.function("turn", [&] { emit_turn(ir, dtype); });
    auto code = compile(set, ir.module());
    entry = code->function<Entry>("turn");
    return code;
  });
}

bool multiplies_pairs(const Program& program, const InstructionSet& set) {
  const auto is_widened = [&](ValueId id) {
    const Value& value = program.values[id];
    return value.kind == ValueKind::Apply && value.op == ScalarOp::Cast &&
           program.values[value.operands[0]].dtype == DType::BFloat16;
  };
  return is_widened(program.product.left) && is_widened(program.product.right) && set.has("avx512bf16");
}

const Multipliers& multipliers(DType dtype, const InstructionSet& set) {
  return once<Multipliers>(set, dtype, [&](Multipliers& all) {
    Ir ir(set);
    return build_multipliers(ir, dtype, std::nullopt, all);
  });
}

const HalfPanels& half_panels(DType half, const InstructionSet& set) {
  return once<HalfPanels>(set, half, [&](HalfPanels& all) {
    Ir ir(set);
    ir.function("narrow", [&] { emit_narrow(ir, half); });
    auto code = build_multipliers(ir, DType::Float32, half, all.multipliers);
    all.narrow = code->function<Entry>("narrow");
    return code;
  });
}

}  // namespace tarry::cpu
