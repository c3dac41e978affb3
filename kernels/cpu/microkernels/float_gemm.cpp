#include "kernels/cpu/microkernels/float_gemm.h"

#include <fmt/format.h>

#include "kernels/cpu/jit/access.h"
#include "kernels/cpu/jit/shared_code.h"
#include "kernels/cpu/math/scalar_ops.h"

namespace tarry::cpu {
namespace {

void emit_narrow(Ir& ir, DType half) {
  const int lanes = ir.set().lanes();
  ir.count(ir.literal(0), ir.word(TARRY_WORD_OF(NarrowWords, count)), lanes, [&](const Reg& first) {
    const Reg given = load({ir.pointer_word(TARRY_WORD_OF(NarrowWords, from)), DType::Float32, first}, lanes);
    store({ir.pointer_word(TARRY_WORD_OF(NarrowWords, to)), half, first},
          apply(ScalarOp::Cast, half, {given}));
  });
}

void emit_multiply(Ir& ir, const MicrokernelForm& form, const Microkernels& shape, int rows, int vectors) {
  const DType dtype = form.dtype;
  const Reg zero = ir.literal(0);
  const Place left{ir.pointer_word(TARRY_WORD_OF(MultiplyWords, left)), dtype, zero};
  const Place panel{ir.pointer_word(TARRY_WORD_OF(MultiplyWords, panel)), form.panel_dtype, zero};
  const Place result{ir.pointer_word(TARRY_WORD_OF(MultiplyWords, result)), dtype, zero};
  const Place ahead{ir.pointer_word(TARRY_WORD_OF(MultiplyWords, prefetch)), DType::UInt8, zero};

  const auto offset = [&](int table, const Reg& index) {
    return load({ir.pointer_word(table), DType::Int64, index});
  };
  std::vector<Pointer> left_rows;
  while (std::ssize(left_rows) < rows)
    left_rows.push_back(
        (left + offset(TARRY_WORD_OF(MultiplyWords, row_offsets), zero + std::ssize(left_rows))).pointer());

  std::vector<Variable> sums;
  while (std::ssize(sums) < rows * vectors)
    sums.push_back(ir.variable(splat(ir.literal(0, dtype), shape.lanes)));
  ir.count(zero, ir.word(TARRY_WORD_OF(MultiplyWords, k)), 1, [&](const Reg& step) {
    prefetch(ahead + step * ir.word(TARRY_WORD_OF(MultiplyWords, prefetch_step)), 2);
    std::vector<Reg> right;
    while (std::ssize(right) < vectors) {
      const Reg held = load(panel + (step * shape.columns + std::ssize(right) * shape.lanes), shape.lanes);
      right.push_back(apply(ScalarOp::Cast, dtype, {held}));
    }
    const Reg column = offset(TARRY_WORD_OF(MultiplyWords, k_offsets), step);
    for (int row = 0; row < rows; ++row) {
      const Reg factor = splat(load({left_rows[row], dtype, column}), shape.lanes);
      for (int vector = 0; vector < vectors; ++vector) {
        const Variable& sum = sums[row * vectors + vector];
        sum.set(form.add_product != nullptr ? form.add_product(factor, right[vector], sum.get())
                                            : intrinsic("fmuladd", {factor, right[vector], sum.get()}));
      }
    }
  });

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

std::shared_ptr<const Code> build_microkernels(Ir& ir, const MicrokernelForm& form, Microkernels& all) {
  const InstructionSet& set = ir.set();
  // 6 rows of sums then take three quarters of the registers.
  const int most_vectors = set.vector_registers / 8;
  all.lanes = set.vector_bytes / size_of(form.dtype);
  all.columns = most_vectors * all.lanes;
  const auto for_each_tile = [&](auto visit) {
    for (int rows = 1; rows <= Microkernels::kRows; ++rows) {
      for (int vectors = 1; vectors <= most_vectors; ++vectors)
        visit(rows, vectors, fmt::format("multiply_{}x{}", rows, vectors));
    }
  };
  for_each_tile([&](int rows, int vectors, const std::string& name) {
    ir.function(name, [&] { emit_multiply(ir, form, all, rows, vectors); });
  });
  auto code = compile(set, ir.module());
  for_each_tile([&](int rows, int vectors, const std::string& name) {
    all.tiles[rows - 1][vectors - 1] = code->function<Entry>(name);
  });
  return code;
}

const Microkernels& microkernels(DType dtype, const InstructionSet& set) {
  return once<Microkernels>(set, dtype, [&](Microkernels& all) {
    Ir ir(set);
    return build_microkernels(ir, {dtype, dtype}, all);
  });
}

const HalfPanels& half_panels(DType half, const InstructionSet& set) {
  return once<HalfPanels>(set, half, [&](HalfPanels& all) {
    Ir ir(set);
    ir.function("narrow", [&] { emit_narrow(ir, half); });
    auto code = build_microkernels(ir, {DType::Float32, half}, all.microkernels);
    all.narrow = code->function<Entry>("narrow");
    return code;
  });
}

}  // namespace tarry::cpu
