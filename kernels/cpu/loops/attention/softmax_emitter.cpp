#include "kernels/cpu/loops/attention/softmax_emitter.h"

#include <limits>

#include "kernels/cpu/jit/shared_code.h"
#include "kernels/cpu/loops/attention/row_emitter.h"
#include "kernels/cpu/loops/attention/words.h"
#include "kernels/cpu/math/horner.h"
#include "kernels/cpu/math/scalar_ops.h"
#include "kernels/cpu/tuning.h"

namespace tarry::cpu {
namespace {

constexpr DType kFloat = DType::Float32;
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
/// The float32 exponential of anything lower is exactly 0.
constexpr float kVanishingExponent = -128;

Place total_at(const Pointer& totals, const Reg& row, std::size_t offset, DType dtype = kFloat) {
  return {totals, dtype, row * (sizeof(RowTotals) / size_of(dtype)) + offset / size_of(dtype)};
}

/// The epilogue's widest load that runs along the keys and moves from row to row, or null.
const Value* mask_matrix_of(const Stage& first) {
  const Program& program = first.program;
  const Value* widest = nullptr;
  for (ValueId id = 0; id < std::ssize(program.values); ++id) {
    const Value& value = program.values[id];
    const bool is_matrix =
        program.is_plain_load(id) && value.varies.has(first.row_axes.back()) &&
        program.stride(value.operands[0], program.gemm.columns.front()) == Program::Stride::Unit;
    if (is_matrix && (widest == nullptr || size_of(value.dtype) > size_of(widest->dtype))) widest = &value;
  }
  return widest;
}

/// The loops of a function that is given `ScoreRows`.
class ScoreEmitter : public RowEmitter {
 public:
  ScoreEmitter(Ir& ir, const Stage& stage, AxisId key_axis)
      : RowEmitter(ir, stage, key_axis),
        ir_(ir),
        scores_(pointer_in(TARRY_FIELD(*this, ScoreRows, scores, Int64))),
        totals_(pointer_in(TARRY_FIELD(*this, ScoreRows, totals, Int64))),
        pitch_(load(TARRY_FIELD(*this, ScoreRows, pitch, Int64))),
        keys_{load(TARRY_FIELD(*this, ScoreRows, from, Int64)),
              load(TARRY_FIELD(*this, ScoreRows, to, Int64))} {}

  Place total(const Reg& row, std::size_t offset) const { return total_at(totals_, row, offset); }
  Place later_mask(const Reg& row) const {
    return total_at(totals_, row, offsetof(RowTotals, later_mask), DType::Int64);
  }
  Pointer pointer_in(const Place& field) const {
    return {ir_.emit(DType::Int64, 1, "inttoptr " + typed(load(field)) + " to ptr").name};
  }

  /// Replaces each score of a row by `step(score)`.
  void map(const Reg& row, const std::function<Reg(const Reg&)>& step) {
    ir_.count(keys_.from, keys_.to, narrow(),
              [&](const Reg& key) { replace(row, key, narrow(), keys_.to, step); });
  }

  /// The same, and it gives the new scores' sum or their maximum, which ignores NaN. It takes several
  /// registers at a time, in blocks if `block` is not 0.
  Reg map_and_reduce(const Reg& row, ScalarOp op, std::int64_t block,
                     const std::function<Reg(const Reg&)>& step) {
    const int wide = kMostInterleavedRegisters * narrow();
    const auto combine = [op](const Reg& x, const Reg& y) {
      return op == ScalarOp::Add ? x + y : greater(x, y);
    };
    const auto across = [op](const Reg& x, int lanes) {
      return op == ScalarOp::Add ? reduce_lanes(op, x, lanes) : highest_of(x, lanes);
    };
    const Reg identity = ir_.literal(identity_of(op, kFloat), kFloat);
    const auto steps = [&](const Range& keys, int lanes, const Reg& end, const Reg& start) {
      const Variable total = ir_.variable(splat(start, lanes));
      ir_.count(keys.from, keys.to, lanes, [&](const Reg& key) {
        replace(row, key, lanes, end, [&](const Reg& score) {
          const Reg next = step(score);
          total.set(combine(end ? select(values.lanes.mask, next, identity) : next, total.get()));
          return next;
        });
      });
      return total.get();
    };
    const Reg tail = keys_.from + ((keys_.to - keys_.from) & -wide);
    const Variable bulk = ir_.variable(splat(identity, narrow()));
    const auto add_block = [&](const Range& keys) {
      bulk.set(combine(across(steps(keys, wide, {}, identity), narrow()), bulk.get()));
    };
    if (block == 0) {
      add_block({keys_.from, tail});
    } else {
      ir_.count(keys_.from, tail, block * wide,
                [&](const Reg& from) { add_block({from, lesser(from + block * wide, tail)}); });
    }
    return across(steps({tail, keys_.to}, narrow(), keys_.to, bulk.get()), 1);
  }

 private:
  int narrow() const { return ir_.set().lanes(); }

  void replace(const Reg& row, const Reg& key, int lanes, const Reg& end,
               const std::function<Reg(const Reg&)>& step) {
    at_keys(key, lanes, end, [&] {
      const Place place = Place{Place{scores_, kFloat, row * pitch_}.pointer(), kFloat, key};
      const Reg before = load(place, lanes);
      if (const Reg after = step(before); after.name != before.name) store(place, after);
    });
  }

  Ir& ir_;
  Pointer scores_;
  Pointer totals_;
  Reg pitch_;
  Range keys_;
};

void emit_scores(Ir& ir, const Stage& first) {
  const Gemm& gemm = first.program.gemm;
  const ValueId score = first.program.stores.front().value;
  ScoreEmitter rows(ir, first, gemm.columns.front());
  const std::vector<ValueId> steps = rows.steps_to(score, {gemm.value});
  rows.for_each_row([&](const Reg& row) {
    rows.compute_for_row(steps);
    const Reg max = rows.map_and_reduce(row, ScalarOp::Maximum, 0, [&](const Reg& sum) {
      rows.values.set(gemm.value, sum);
      rows.compute_for_keys(steps);
      return rows.values.get(score);
    });
    store(rows.total(row, offsetof(RowTotals, max)), max);
    if (const Value* const mask = mask_matrix_of(first)) {
      const AxisId down = first.row_axes.back();
      const Range& own = rows.values.ranges[down];
      rows.values.counters[down] = own.to + row;
      rows.values.counters[gemm.columns.front()] = ir.literal(0);
      store(rows.later_mask(row), rows.values.first_place(mask->slot, mask->operands[0]).address());
    }
  });
}

/// A score that is NaN spoils its row's result whatever the maximum is, so the first try does not look for
/// one.
void emit_pass_nan_on(Ir& ir, const Stage& middle) {
  ScoreEmitter rows(ir, middle, middle.key_axis);
  rows.for_each_row([&](const Reg& row) {
    rows.map(row, [&](const Reg& score) {
      ir.branch(any_lane(is_nan(score) & rows.values.lanes.mask),
                [&] { store(rows.total(row, offsetof(RowTotals, max)), score.like(kNaN)); });
      return score;
    });
  });
}

/// The weight that the middle stage stores for an exponential, once the row's part of it is computed.
class Weight {
 public:
  Weight(RowEmitter& rows, const OnlineSoftmax& softmax, const Reg& max, const Reg& sum)
      : rows_(rows),
        exp_(softmax.exp),
        weight_(rows.program.stores.front().value),
        steps_(rows.steps_to(weight_, {softmax.running_max, softmax.exp, softmax.total})) {
    rows.values.set(softmax.running_max, max);
    rows.values.set(softmax.total, sum);
    rows.compute_for_row(steps_);
  }

  Reg operator()(const Reg& exp) const {
    rows_.values.set(exp_, exp);
    rows_.compute_for_keys(steps_);
    return rows_.values.get(weight_);
  }

 private:
  RowEmitter& rows_;
  ValueId exp_;
  ValueId weight_;
  std::vector<ValueId> steps_;
};

void emit_exponentials(Ir& ir, const Stage& middle, const OnlineSoftmax& softmax, const Value* mask) {
  ScoreEmitter rows(ir, middle, middle.key_axis);
  const std::vector<ValueId> steps = rows.steps_to(softmax.exp, {softmax.score, softmax.running_max});
  const Reg hidden = load(TARRY_FIELD(rows, ScoreRows, highest_hidden, Float32));
  rows.for_each_row([&](const Reg& row) {
    const Reg max = load(rows.total(row, offsetof(RowTotals, max)));
    rows.values.set(softmax.running_max, max);
    rows.compute_for_row(steps);
    const Reg hidden_keys_vanish =
        (hidden <= max) & (hidden - rows.values.get(softmax.shift) < kVanishingExponent);
    const std::int64_t block = middle.program.values[softmax.total].accumulation.block;
    const Pointer later_mask = mask != nullptr ? rows.pointer_in(rows.later_mask(row)) : Pointer();
    const Reg sum = rows.map_and_reduce(row, ScalarOp::Add, block, [&](const Reg& score) {
      for (std::int64_t lane = 0; mask != nullptr && lane < score.lanes;
           lane += kCacheLine / size_of(mask->dtype))
        prefetch({later_mask, mask->dtype, rows.values.counters[middle.key_axis] + lane}, 2);
      rows.values.set(softmax.score, score);
      rows.compute_for_keys(steps);
      return rows.values.get(softmax.exp);
    });
    const Weight weight(rows, softmax, max, sum);
    const Reg is_linear = hidden_keys_vanish & equal(weight(sum.like(0)), sum.like(0));
    store(rows.total(row, offsetof(RowTotals, sum)), sum);
    store(rows.total(row, offsetof(RowTotals, factor)),
          select(is_linear, weight(sum.like(1)), sum.like(kNaN)));
  });
}

void emit_weights(Ir& ir, const Stage& middle, const OnlineSoftmax& softmax) {
  ScoreEmitter rows(ir, middle, middle.key_axis);
  rows.for_each_row([&](const Reg& row) {
    rows.map(row, Weight(rows, softmax, load(rows.total(row, offsetof(RowTotals, max))),
                         load(rows.total(row, offsetof(RowTotals, sum)))));
  });
}

void emit_rescale(Ir& ir) {
  const Reg zero = ir.literal(0);
  const int lanes = ir.set().lanes();
  const Place sums{ir.pointer_word(TARRY_WORD_OF(RescaleWords, sums)), kFloat, zero};
  const Pointer totals = ir.pointer_word(TARRY_WORD_OF(RescaleWords, totals));
  const LargestMagnitude largest(ir);
  ir.count(zero, ir.word(TARRY_WORD_OF(RescaleWords, rows)), 1, [&](const Reg& row) {
    const Reg factor = load(total_at(totals, row, offsetof(RowTotals, factor)));
    ir.count(zero, ir.word(TARRY_WORD_OF(RescaleWords, columns)), lanes, [&](const Reg& column) {
      const Place place = sums + (row * ir.word(TARRY_WORD_OF(RescaleWords, pitch)) + column);
      // Adding 0 turns -0 into 0, which is what a sum of zeros is.
      const Reg result = fma(load(place, lanes), factor, factor.like(0));
      store(place, result);
      largest.add(result);
    });
  });
  store({ir.pointer_word(TARRY_WORD_OF(RescaleWords, largest)), kFloat, zero}, largest.get());
}

}  // namespace

std::string softmax_source(const std::vector<Stage>& stages, const InstructionSet& set) {
  Ir ir(set);
  const OnlineSoftmax softmax = stages[1].online_softmax.value();
  ir.function("scores", [&] { emit_scores(ir, stages[0]); });
  ir.function("pass_nan_on", [&] { emit_pass_nan_on(ir, stages[1]); });
  ir.function("exponentials", [&] { emit_exponentials(ir, stages[1], softmax, mask_matrix_of(stages[0])); });
  ir.function("weights", [&] { emit_weights(ir, stages[1], softmax); });
  ir.function("rescale", [&] { emit_rescale(ir); });
  return ir.module();
}

}  // namespace tarry::cpu
