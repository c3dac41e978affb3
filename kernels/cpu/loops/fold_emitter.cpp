#include "kernels/cpu/loops/fold_emitter.h"

#include <algorithm>

#include "kernels/cpu/loops/vector_width.h"
#include "kernels/cpu/math/scalar_ops.h"

namespace tarry::cpu {
namespace {

bool carries(const Loop& loop, ValueId id) { return std::ranges::count(loop.carries, id) > 0; }

Reg identity(Ir& ir, ScalarOp op, DType dtype) {
  return ir.literal(op == ScalarOp::And ? Scalar(-1) : identity_of(op, dtype), dtype);
}

/// Each lane folded with all before it, by Sklansky's scan: at each step, the upper half of a block takes in
/// the last lane of the lower half. Neighbours then share their roundings, so a sum of positive terms never
/// falls.
Reg scan_lanes(ScalarOp op, Reg x) {
  const Reg nothing = spread(identity(*x.ir, op, x.dtype), x.lanes);
  std::vector<int> picks(x.lanes);
  for (int half = 1; half < x.lanes; half *= 2) {
    for (int lane = 0; lane < x.lanes; ++lane)
      picks[lane] = (lane & half) != 0 ? x.lanes + lane / half * half - 1 : lane;
    x = apply(op, x.dtype, {pick_lanes(nothing, x, picks), x});
  }
  return x;
}

}  // namespace

const Loop* FoldEmitter::inner_carrier(const Loop& loop, ValueId id) const {
  for (const Statement& statement : loop.body) {
    if (statement.kind == Statement::Kind::Loop && carries(program_.loops[statement.id], id))
      return &program_.loops[statement.id];
  }
  return nullptr;
}

/// The lanes of a fold at the end of a loop that carries it.
int FoldEmitter::lanes_left_by(const Loop& loop, ValueId id) const {
  if (values_.lanes.axis != kNoAxis)
    return program_.values[id].folds.has(values_.lanes.axis) ? values_.lanes.count : values_.lanes_of(id);
  if (loop.lanes) return vector_width(program_, loop, ir_.set()).narrow;
  const Loop* const inner = inner_carrier(loop, id);
  return inner != nullptr ? lanes_left_by(*inner, id) : 1;
}

Totals FoldEmitter::start(const Loop& loop, int lanes) {
  Totals totals;
  for (const ValueId id : loop.carries) {
    const Value& value = program_.values[id];
    const int width = !loop.lanes ? lanes_left_by(loop, id) : value.is_fold() ? lanes : 1;
    totals.emplace(id, ir_.variable(spread(identity(ir_, value.op, dtype_in_registers(value)), width)));
  }
  return totals;
}

Totals FoldEmitter::narrowed(const Totals& totals, int lanes) {
  Totals narrow;
  for (const auto& [id, total] : totals)
    narrow.emplace(id, ir_.variable(fold_lanes(program_.values[id].op, total.get(), lanes)));
  return narrow;
}

bool FoldEmitter::is_float_sum(ValueId id) const {
  const Value& value = program_.values[id];
  return value.is_fold() && value.op == ScalarOp::Add && is_float(value.dtype);
}

bool FoldEmitter::has_float_sum(const Loop& loop) const {
  return std::ranges::any_of(loop.carries, [&](ValueId id) { return is_float_sum(id); });
}

void FoldEmitter::in_block(const Totals& totals, const std::function<void(const Totals&)>& steps) {
  Totals partial = totals;
  for (auto& [id, total] : partial) {
    if (is_float_sum(id)) total = ir_.variable(spread(total.slot.like(0), total.slot.lanes));
  }
  steps(partial);
  for (const auto& [id, total] : totals) {
    if (is_float_sum(id)) total.set(total.get() + partial.at(id).get());
  }
}

void FoldEmitter::before_step(const Totals& totals) {
  for (const auto& [id, total] : totals) {
    if (!program_.values[id].is_fold()) scans_.insert_or_assign(id, total);
  }
}

void FoldEmitter::scan(ValueId id) {
  const Value& value = program_.values[id];
  const Variable& total = scans_.at(id);
  const DType dtype = total.slot.dtype;
  const Reg x = convert(values_.get(value.operands[0]), dtype);
  const auto after_total = [&](const Reg& piece) { return apply(value.op, dtype, {total.get(), piece}); };
  Reg next;
  if (values_.lanes.axis != kNoAxis && value.folds.has(values_.lanes.axis)) {
    const int lanes = std::min(values_.lanes.count, ir_.set().vector_bytes / std::max(4, size_of(dtype)));
    next = in_pieces({spread(x, values_.lanes.count)}, lanes, [&](const std::vector<Reg>& piece) {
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

void FoldEmitter::after_step(const Loop& loop, const Totals& totals) {
  for (const auto& [id, total] : totals) {
    if (!program_.values[id].is_fold()) continue;
    const Reg before = total.get();
    const Reg after = accumulate(id, before, loop);
    total.set(loop.lanes && values_.lanes.mask ? select(values_.lanes.mask, after, before) : after);
  }
}

Reg FoldEmitter::accumulate(ValueId id, const Reg& total, const Loop& loop) {
  const Value& fold = program_.values[id];
  if (inner_carrier(loop, id) != nullptr) return apply(fold.op, fold.dtype, {total, values_.get(id)});
  const Reg first = values_.get(fold.operands[0]);
  // Only the first operand of a maximum is tested for NaN, and that test should not wait for the total.
  if (fold.kind == ValueKind::Reduce) return apply(fold.op, fold.dtype, {first, total});
  const Reg second = values_.get(fold.operands[1]);
  return is_float(fold.dtype) ? intrinsic("fmuladd", {first, second, total}) : total + first * second;
}

void FoldEmitter::finish(const Totals& totals, const Loop* outer) {
  for (const auto& [id, total] : totals) {
    const Value& value = program_.values[id];
    if (!value.is_fold()) continue;
    const bool goes_on = outer != nullptr && carries(*outer, id);
    values_.set(id, goes_on ? total.get() : fold_lanes(value.op, total.get(), values_.lanes_of(id)));
  }
}

}  // namespace tarry::cpu
