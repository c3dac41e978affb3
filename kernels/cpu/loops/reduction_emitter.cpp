#include "kernels/cpu/loops/reduction_emitter.h"

#include <algorithm>

#include "kernels/cpu/loops/vector_width.h"
#include "kernels/cpu/math/scalar_ops.h"

namespace tarry::cpu {
namespace {

bool accumulates(const Loop& loop, ValueId id) { return std::ranges::count(loop.accumulators, id) > 0; }

Reg identity(Ir& ir, ScalarOp op, DType dtype) { return ir.literal(identity_of(op, dtype), dtype); }

/// An inclusive scan of one vector, by Sklansky's method: at each step, the upper half of a block takes in
/// the last lane of the lower half. Neighbours then share their roundings, so a sum of positive terms never
/// falls.
Reg scan_lanes(ScalarOp op, Reg x) {
  const Reg nothing = splat(identity(*x.ir, op, x.dtype), x.lanes);
  std::vector<int> picks(x.lanes);
  for (int half = 1; half < x.lanes; half *= 2) {
    for (int lane = 0; lane < x.lanes; ++lane)
      picks[lane] = (lane & half) != 0 ? x.lanes + lane / half * half - 1 : lane;
    x = apply(op, x.dtype, {pick_lanes(nothing, x, picks), x});
  }
  return x;
}

}  // namespace

bool may_exit_early(const Program& program, const Loop& loop) {
  const auto is_all_or_any = [&](ValueId id) {
    const Value& value = program.values[id];
    return value.kind == ValueKind::Reduce && value.dtype == DType::Bool &&
           (value.op == ScalarOp::And || value.op == ScalarOp::Or);
  };
  const auto has_no_effect = [](const Statement& statement) {
    return statement.kind == Statement::Kind::Compute || statement.kind == Statement::Kind::GetScratch;
  };
  // A bad index must be reported wherever it is.
  return loop.vectorized && program.fault_count == 0 && !loop.accumulators.empty() &&
         std::ranges::all_of(loop.accumulators, is_all_or_any) &&
         std::ranges::all_of(loop.body, has_no_effect);
}

/// How many lanes a reduction's total has when a loop that accumulates it ends.
int ReductionEmitter::lanes_left_by(const Loop& loop, ValueId id) const {
  if (values_.lanes.axis != kNoAxis)
    return program_.values[id].reduced.has(values_.lanes.axis) ? values_.lanes.count : values_.lanes_of(id);
  if (loop.vectorized) return vector_width(program_, loop, ir_.set()).narrow;
  const Loop* const inner = inner_loop_accumulating(program_, loop, id);
  return inner != nullptr ? lanes_left_by(*inner, id) : 1;
}

Accumulators ReductionEmitter::start(const Loop& loop, int lanes) {
  Accumulators accumulators;
  for (const ValueId id : loop.accumulators) {
    const Value& value = program_.values[id];
    const int width = !loop.vectorized ? lanes_left_by(loop, id) : value.is_reduction() ? lanes : 1;
    accumulators.emplace(id, ir_.variable(splat(identity(ir_, value.op, value.accumulation.dtype), width)));
  }
  return accumulators;
}

Accumulators ReductionEmitter::narrowed(const Accumulators& accumulators, int lanes) {
  Accumulators narrow;
  for (const auto& [id, total] : accumulators)
    narrow.emplace(id, ir_.variable(reduce_lanes(program_.values[id].op, total.get(), lanes)));
  return narrow;
}

void ReductionEmitter::in_block(const Accumulators& accumulators,
                                const std::function<void(const Accumulators&)>& steps) {
  Accumulators partial = accumulators;
  for (auto& [id, total] : partial) {
    if (is_blocked(id)) total = ir_.variable(splat(total.slot.like(0), total.slot.lanes));
  }
  steps(partial);
  for (const auto& [id, total] : accumulators) {
    if (is_blocked(id)) total.set(total.get() + partial.at(id).get());
  }
}

void ReductionEmitter::before_step(const Accumulators& accumulators) {
  for (const auto& [id, total] : accumulators) {
    if (!program_.values[id].is_reduction()) scans_.insert_or_assign(id, total);
  }
}

void ReductionEmitter::scan(ValueId id) {
  const Value& value = program_.values[id];
  const Variable& total = scans_.at(id);
  const DType dtype = total.slot.dtype;
  const Reg x = convert(values_.get(value.operands[0]), dtype);
  const auto after_total = [&](const Reg& piece) { return apply(value.op, dtype, {total.get(), piece}); };
  Reg next;
  if (values_.lanes.axis != kNoAxis && value.reduced.has(values_.lanes.axis)) {
    const int lanes = std::min(values_.lanes.count, ir_.set().vector_bytes / std::max(4, size_of(dtype)));
    next = in_pieces({splat(x, values_.lanes.count)}, lanes, [&](const std::vector<Reg>& piece) {
      const Reg own = scan_lanes(value.op, piece[0]);
      const Reg scanned = after_total(own);
      total.set(after_total(slice(own, lanes - 1, 1)));
      return scanned;
    });
  } else {
    next = after_total(x);
    total.set(next);
  }
  values_.set(id, convert(next, value.dtype));
}

void ReductionEmitter::after_step(const Loop& loop, const Accumulators& accumulators) {
  for (const auto& [id, total] : accumulators) {
    if (!program_.values[id].is_reduction()) continue;
    const Reg before = total.get();
    const Reg after = accumulate(id, before, loop);
    total.set(loop.vectorized && values_.lanes.mask ? select(values_.lanes.mask, after, before) : after);
  }
}

Reg ReductionEmitter::accumulate(ValueId id, const Reg& total, const Loop& loop) {
  const Value& reduction = program_.values[id];
  if (inner_loop_accumulating(program_, loop, id) != nullptr)
    return apply(reduction.op, reduction.dtype, {total, values_.get(id)});
  const Reg first = values_.get(reduction.operands[0]);
  // A maximum tests its first operand for NaN. The term goes first, so that the test is off the total's
  // dependency chain.
  if (reduction.kind == ValueKind::Reduce) return apply(reduction.op, reduction.dtype, {first, total});
  const Reg second = values_.get(reduction.operands[1]);
  return is_float(reduction.dtype) ? intrinsic("fmuladd", {first, second, total}) : total + first * second;
}

Reg ReductionEmitter::is_undecided(const Accumulators& accumulators) {
  Reg undecided = ir_.literal(false, DType::Bool);
  for (const auto& [id, total] : accumulators)
    undecided = undecided | ~any_lane(program_.values[id].op == ScalarOp::Or ? total.get() : ~total.get());
  return undecided;
}

void ReductionEmitter::finish(const Accumulators& accumulators, const Loop* outer) {
  for (const auto& [id, total] : accumulators) {
    const Value& value = program_.values[id];
    if (!value.is_reduction()) continue;
    const bool goes_on = outer != nullptr && accumulates(*outer, id);
    values_.set(id, goes_on ? total.get() : reduce_lanes(value.op, total.get(), values_.lanes_of(id)));
  }
}

}  // namespace tarry::cpu
