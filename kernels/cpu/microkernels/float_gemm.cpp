#include "kernels/cpu/microkernels/float_gemm.h"

#include <fmt/format.h>

#include "kernels/cpu/gemm_tuning.h"
#include "kernels/cpu/jit/access.h"
#include "kernels/cpu/jit/shared_code.h"
#include "kernels/cpu/math/scalar_ops.h"
#include "runtime/thread_pool.h"

namespace tarry::cpu {
namespace {

void emit_narrow(Ir& ir, const MicrokernelForm& form) {
  const int lanes = ir.set().lanes();
  ir.count(ir.literal(0), ir.word(TARRY_WORD_OF(NarrowWords, count)), lanes, [&](const Reg& first) {
    const Reg given = load({ir.pointer_word(TARRY_WORD_OF(NarrowWords, from)), form.dtype, first}, lanes);
    store({ir.pointer_word(TARRY_WORD_OF(NarrowWords, to)), form.panel_dtype, first},
          form.narrow != nullptr ? form.narrow(given) : apply(ScalarOp::Cast, form.panel_dtype, {given}));
  });
}

void emit_pack(Ir& ir, DType dtype, const Microkernels& shape) {
  const Reg zero = ir.literal(0);
  const Place panel{ir.pointer_word(TARRY_WORD_OF(PackWords, panel)), dtype, zero};
  const Place from{ir.pointer_word(TARRY_WORD_OF(PackWords, from)), dtype, zero};
  const Reg columns = ir.word(TARRY_WORD_OF(PackWords, columns));
  const auto copy = [&](const Reg& first, int lanes, const Reg& mask) {
    ir.count(zero, ir.word(TARRY_WORD_OF(PackWords, k)), 1, [&](const Reg& step) {
      const Place source = from + (step * ir.word(TARRY_WORD_OF(PackWords, from_pitch)) + first);
      store(panel + (step * ir.word(TARRY_WORD_OF(PackWords, panel_width)) + first),
            load(source, lanes, mask));
    });
  };
  const auto by_vectors = [&] {
    ir.count(zero, columns, shape.lanes, [&](const Reg& first) {
      copy(first, shape.lanes, lanes_between(zero, columns - first, shape.lanes));
    });
  };
  ir.branch(columns < shape.columns, by_vectors, [&] { copy(zero, shape.columns, {}); });
}

Reg multiply_add(const Reg& a, const Reg& b, const Reg& sum) {
  return is_float(sum.dtype) ? intrinsic("fmuladd", {a, b, sum}) : a * b + sum;
}

void emit_multiply(Ir& ir, const MicrokernelForm& form, const Microkernels& shape, int rows, int vectors) {
  const DType dtype = form.dtype;
  const Reg zero = ir.literal(0);
  const Place left{ir.pointer_word(TARRY_WORD_OF(MultiplyWords, left)), dtype, zero};
  const Place panel{ir.pointer_word(TARRY_WORD_OF(MultiplyWords, panel)), form.panel_dtype, zero};
  const Place result{ir.pointer_word(TARRY_WORD_OF(MultiplyWords, result)), dtype, zero};
  const Place ahead{ir.pointer_word(TARRY_WORD_OF(MultiplyWords, prefetch)), DType::UInt8, zero};
  const Reg width = vectors * shape.lanes == shape.columns
                        ? ir.literal(shape.columns)
                        : ir.word(TARRY_WORD_OF(MultiplyWords, panel_width));

  const auto offset = [&](int table, const Reg& index) {
    return load({ir.pointer_word(table), DType::Int64, index});
  };
  std::vector<Pointer> left_rows;
  while (std::ssize(left_rows) < rows)
    left_rows.push_back(
        (left + offset(TARRY_WORD_OF(MultiplyWords, row_offsets), zero + std::ssize(left_rows))).pointer());

  const auto zeros = [&] {
    std::vector<Variable> sums;
    while (std::ssize(sums) < rows * vectors)
      sums.push_back(ir.variable(splat(ir.literal(0, dtype), shape.lanes)));
    return sums;
  };
  const auto add_step = [&](const Reg& step, const std::vector<Variable>& sums) {
    std::vector<Reg> right;
    while (std::ssize(right) < vectors) {
      const Reg held = load(panel + (step * width + std::ssize(right) * shape.lanes), shape.lanes);
      right.push_back(form.widen != nullptr ? form.widen(held) : apply(ScalarOp::Cast, dtype, {held}));
    }
    const Reg column = offset(TARRY_WORD_OF(MultiplyWords, k_offsets), step);
    for (int row = 0; row < rows; ++row) {
      const Reg factor = splat(load({left_rows[row], dtype, column}), shape.lanes);
      for (int vector = 0; vector < vectors; ++vector) {
        const Variable& sum = sums[row * vectors + vector];
        sum.set(form.add_product != nullptr ? form.add_product(factor, right[vector], sum.get())
                                            : multiply_add(factor, right[vector], sum.get()));
      }
    }
  };

  const Reg k = ir.word(TARRY_WORD_OF(MultiplyWords, k));
  const std::vector<Variable> sums = zeros();
  if (rows > 1) {
    ir.count(zero, k, 1, [&](const Reg& step) {
      prefetch(ahead + step * ir.word(TARRY_WORD_OF(MultiplyWords, prefetch_step)), 2);
      add_step(step, sums);
    });
  } else {
    // One row reads its panel as fast as it comes, and would wait for its few sums. So even and odd steps
    // have sums of their own, and it prefetches a little way ahead.
    const std::vector<Variable> odd = zeros();
    const std::int64_t size = size_of(form.panel_dtype);
    ir.count(zero, k - 1, 2, [&](const Reg& step) {
      for (std::int64_t line = 0; line < 2 * shape.columns; line += kCacheLine / size)
        prefetch(panel + (step * width + (kWeightPrefetchBytes / size + line)), 1);
      add_step(step, sums);
      add_step(step + 1, odd);
    });
    ir.branch((k & 1) > 0, [&] { add_step(k - 1, sums); });
    for (int sum = 0; sum < vectors; ++sum) sums[sum].set(sums[sum].get() + odd[sum].get());
  }

  const auto place_of = [&](int sum) {
    return result + (ir.word(TARRY_WORD_OF(MultiplyWords, result_pitch)) * (sum / vectors) +
                     sum % vectors * shape.lanes);
  };
  ir.branch(ir.word(TARRY_WORD_OF(MultiplyWords, accumulates)) > 0, [&] {
    for (int sum = 0; sum < rows * vectors; ++sum)
      sums[sum].set(sums[sum].get() + load(place_of(sum), shape.lanes));
  });
  for (int sum = 0; sum < rows * vectors; ++sum) store(place_of(sum), sums[sum].get());
}

}  // namespace

int panel_columns(DType dtype, const InstructionSet& set) {
  // 6 rows of sums then take three quarters of the registers.
  return set.vector_registers / 8 * set.vector_bytes / size_of(dtype);
}

Modules build_microkernels(const InstructionSet& set, const MicrokernelForm& form, Microkernels& all) {
  all.lanes = set.vector_bytes / size_of(form.dtype);
  all.columns = panel_columns(form.dtype, set);
  const int most_vectors = all.columns / all.lanes;
  Modules modules(Microkernels::kRows);
  parallel_for_or_throw(Microkernels::kRows, [&](std::int64_t place) {
    const int rows = static_cast<int>(place) + 1;
    const auto name = [&](int vectors) { return fmt::format("multiply_{}x{}", rows, vectors); };
    Ir ir(set);
    for (int vectors = 1; vectors <= most_vectors; ++vectors)
      ir.function(name(vectors), [&] { emit_multiply(ir, form, all, rows, vectors); });
    if (rows == 1) ir.function("pack", [&] { emit_pack(ir, form.dtype, all); });
    modules[place] = compile(set, ir.module());
    for (int vectors = 1; vectors <= most_vectors; ++vectors)
      all.tiles[place][vectors - 1] = modules[place]->function<Entry>(name(vectors));
  });
  all.pack = modules.front()->function<Entry>("pack");
  return modules;
}

const Microkernels& microkernels(DType dtype, const InstructionSet& set) {
  return once<Microkernels>(set, dtype,
                            [&](Microkernels& all) { return build_microkernels(set, {dtype, dtype}, all); });
}

Modules build_half_panels(const InstructionSet& set, const MicrokernelForm& form, HalfPanels& all) {
  Modules modules = build_microkernels(set, form, all.microkernels);
  Ir ir(set);
  ir.function("narrow", [&] { emit_narrow(ir, form); });
  all.narrow = modules.emplace_back(compile(set, ir.module()))->function<Entry>("narrow");
  return modules;
}

const HalfPanels& half_panels(DType half, const InstructionSet& set) {
  return once<HalfPanels>(
      set, half, [&](HalfPanels& all) { return build_half_panels(set, {DType::Float32, half}, all); });
}

}  // namespace tarry::cpu
