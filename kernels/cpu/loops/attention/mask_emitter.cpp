#include "kernels/cpu/loops/attention/mask_emitter.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>

#include "kernels/cpu/attention_tuning.h"
#include "kernels/cpu/loops/attention/row_emitter.h"
#include "kernels/cpu/loops/attention/words.h"
#include "kernels/cpu/math/scalar_ops.h"
#include "kernels/cpu/tuning.h"

namespace tarry::cpu {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

/// Interval arithmetic on the values that follow from a GEMM's sums. An interval is its two ends, in either
/// order. If one is NaN, or they are opposite infinities, the value may be anything, NaN included.
class Intervals {
 public:
  using Ends = std::array<Reg, 2>;

  Intervals(RowEmitter& rows, const Reg& sum_bound)
      : rows_(rows),
        unknown_(sum_bound.like(kNaN)),
        ends_{{rows.program.gemm.value, {-sum_bound, sum_bound}}} {}

  /// Computes a value, or its interval if an input has one.
  void compute(ValueId id) {
    const Value& value = rows_.program.values[id];
    if (std::ranges::none_of(value.operands, [&](ValueId input) { return has(input); }))
      return rows_.values.compute(id);
    ends_[id] = is_float(value.dtype) ? interval_of(value) : Ends{};
  }

  const Ends& operator[](ValueId id) const { return ends_.at(id); }

 private:
  bool has(ValueId id) const { return ends_.contains(id); }

  Ends interval_of(const Value& value) {
    using enum ScalarOp;
    const auto [first, second, third] = value.operands;
    Ends anything{apply(Cast, value.dtype, {unknown_}), apply(Cast, value.dtype, {unknown_})};
    if (value.op == Where) return has(first) ? anything : at_both_ends(value);
    if (value.op == Cast) return is_float(rows_.program.values[first].dtype) ? at_both_ends(value) : anything;
    if (value.dtype != DType::Float32 || (has(first) && has(second))) return anything;
    switch (value.op) {
      case Negative:
      case Add:
      case Subtract:
      case Multiply: return at_both_ends(value);
      case Divide: return has(first) ? at_both_ends(value) : anything;
      case Maximum:
      case Minimum: return unless_anything(has(first) ? first : second, at_both_ends(value));
      // With room for its rounding.
      case Tanh: return unless_anything(first, {unknown_.like(-2), unknown_.like(2)});
      default: return anything;
    }
  }

  /// For an op that is monotonic in each operand that has an interval.
  Ends at_both_ends(const Value& value) {
    const auto at = [&](int end) {
      std::vector<Reg> operands;
      Value::for_each_input(value, [&](ValueId input) {
        operands.push_back(has(input) ? ends_[input][end] : rows_.values.get(input));
      });
      return apply(value.op, value.dtype, operands);
    };
    return {at(0), at(1)};
  }

  /// An op that saturates would make opposite infinities finite, and so lose the NaN that may lie between.
  Ends unless_anything(ValueId operand, const Ends& result) {
    const Reg is_anything = is_nan(ends_[operand][0] + ends_[operand][1]);
    return {select(is_anything, unknown_, result[0]), result[1]};
  }

  RowEmitter& rows_;
  Reg unknown_;
  std::map<ValueId, Ends> ends_;
};

/// The highest score that each of the present keys could have, or NaN.
Reg highest_scores(RowEmitter& rows, const std::vector<ValueId>& steps, const Reg& sum_bound) {
  Intervals intervals(rows, sum_bound);
  for (const ValueId id : steps) {
    if (rows.varies_along_keys(id)) intervals.compute(id);
  }
  const auto& [one, other] = intervals[steps.back()];
  const Reg top = splat(apply(ScalarOp::Maximum, DType::Float32, {one, other}), rows.values.lanes.count);
  const Reg& mask = rows.values.lanes.mask;
  return mask ? select(mask, top, top.like(-std::numeric_limits<float>::infinity())) : top;
}

void emit_scan(Ir& ir, const Stage& first) {
  const Gemm& gemm = first.program.gemm;
  const ValueId score = first.program.stores.front().value;
  const int lanes = ir.set().lanes();
  RowEmitter rows(ir, first, gemm.columns.front());
  const std::vector<ValueId> steps = rows.steps_to(score, {gemm.value});
  const Reg keys = rows.values.ranges[gemm.columns.front()].to;
  const Reg start = load(TARRY_FIELD(rows, MaskScan, start, Int64));
  const Reg step = load(TARRY_FIELD(rows, MaskScan, step, Int64));
  const Reg sum_bound = load(TARRY_FIELD(rows, MaskScan, sum_bound, Float32));
  const Variable limit = ir.variable(load(TARRY_FIELD(rows, MaskScan, limit, Int64)));
  const Variable highest =
      ir.variable(splat(load(TARRY_FIELD(rows, MaskScan, highest_hidden, Float32)), lanes));

  // Goes on past some keys if they are all hidden.
  const auto try_to_pass = [&](const Variable& key, int vectors, const Reg& end,
                               const std::function<void()>& fail) {
    const Reg first = lesser(key.get(), key.get() + step * (vectors - 1));
    rows.at_keys(first, vectors * lanes, end, [&] {
      const Reg top = highest_scores(rows, steps, sum_bound);
      const auto pass = [&] {
        highest.set(greater(highest_of(top, lanes), highest.get()));
        key.set(key.get() + step * vectors);
      };
      ir.branch(any_lane(~(top < kHighestHiddenScore)), fail, pass);
    });
  };
  rows.for_each_row([&](const Reg& /*row*/) {
    rows.compute_for_row(steps);
    const Variable key = ir.variable(start);
    // Wide steps must lie inside the row, and the last of them is found by failing.
    const Variable is_near = ir.variable(ir.literal(false, DType::Bool));
    const auto take_step = [&] {
      const Reg last = key.get() + step * (kMostInterleavedRegisters - 1);
      const Reg fits = ((limit.get() - last) * step > 0) & (greater(key.get(), last) + lanes <= keys);
      ir.branch(
          fits & ~is_near.get(),
          [&] { try_to_pass(key, kMostInterleavedRegisters, {}, [&] { is_near.set(fits); }); },
          [&] { try_to_pass(key, 1, keys, [&] { limit.set(key.get()); }); });
    };
    ir.repeat([&] { return ~equal(key.get(), limit.get()); }, take_step);
  });
  store(TARRY_FIELD(rows, MaskScan, limit, Int64), limit.get());
  store(TARRY_FIELD(rows, MaskScan, highest_hidden, Float32), highest_of(highest.get(), 1));
}

/// Follows the loops that would pack the operand, over the whole box of its words.
void emit_largest(Ir& ir, const Program& program, const GemmOperand& operand) {
  ValueEmitter values(ir, program);
  const LargestMagnitude largest(ir);
  const std::function<void(const Block&)> follow = [&](const Block& block) {
    for (const auto& [kind, id, over] : block) {
      if (kind == Statement::Kind::Compute) values.compute(id);
      if (kind == Statement::Kind::PutTile) largest.add(values.get(id), values.lanes.mask);
      if (kind != Statement::Kind::Loop) continue;
      const Loop& loop = program.loops[id];
      const Range range = values.ranges[loop.axis];
      const int lanes = loop.vectorized ? ir.set().lanes() : 1;
      ir.count(range.from, range.to, lanes, [&](const Reg& counter) {
        values.counters[loop.axis] = counter;
        if (loop.vectorized) {
          values.lanes = {.axis = loop.axis,
                          .count = lanes,
                          .mask = lanes_between(counter.like(0), range.to - counter, lanes)};
        }
        follow(loop.body);
      });
      values.lanes = {};
    }
  };
  follow(operand.tile);
  store({ir.pointer_word(Words(program).tile()), DType::Float32, ir.literal(0)}, largest.get());
}

}  // namespace

std::string mask_source(const std::vector<Stage>& stages, const InstructionSet& set) {
  Ir ir(set);
  const Program& first = stages.front().program;
  const Program& last = stages.back().program;
  ir.function("scan", [&] { emit_scan(ir, stages.front()); });
  ir.function("largest_query", [&] { emit_largest(ir, first, first.gemm.left); });
  ir.function("largest_key", [&] { emit_largest(ir, first, first.gemm.right); });
  ir.function("largest_value", [&] { emit_largest(ir, last, last.gemm.right); });
  return ir.module();
}

}  // namespace tarry::cpu
