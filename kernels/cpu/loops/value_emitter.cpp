#include "kernels/cpu/loops/value_emitter.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "graph/dtype_traits.h"
#include "graph/op.h"
#include "kernels/cpu/math/scalar_ops.h"

namespace tarry::cpu {
namespace {

using Stride = Program::Stride;

Reg both(const Reg& a, const Reg& b) { return a && b ? a & b : a ? a : b; }
Reg is_below(const Reg& index, const Reg& bound) {
  return bitcast(index, DType::UInt64) < bitcast(bound, DType::UInt64);
}

/// A select on a scalar condition, as a branch, which needs no vector instruction.
Reg select_whole(const Reg& condition, const Reg& yes, const Reg& no) {
  const int lanes = std::max(yes.lanes, no.lanes);
  const Variable chosen = condition.ir->variable(splat(no, lanes));
  condition.ir->branch(condition, [&] { chosen.set(splat(yes, lanes)); });
  return chosen.get();
}

}  // namespace

ValueEmitter::ValueEmitter(Ir& ir, const Program& program)
    : counters(program.axes.size()), ir_(ir), program_(program), registers_(program.values.size()) {
  for (int slot = 0; slot < std::ssize(program.buffers); ++slot) buffers_.push_back(ir.pointer_word(slot));
  for (ValueId id = 0; id < std::ssize(program.values); ++id) {
    const Value& value = program.values[id];
    if (value.kind == ValueKind::Literal) set(id, ir.literal(value.bits, value.dtype));
    if (value.kind == ValueKind::Size || value.kind == ValueKind::Constant) set(id, argument(id));
  }
  const Words words(program);
  for (AxisId axis = 0; axis < std::ssize(program.axes); ++axis) {
    const bool is_cut = program.parallel.has(axis) || program.gemm;
    ranges.push_back(is_cut ? Range{ir.word(words.from(axis)), ir.word(words.to(axis))}
                            : Range{ir.literal(0), get(program.axes[axis].extent)});
  }
}

Reg ValueEmitter::argument(ValueId id) {
  const DType dtype = program_.values[id].dtype;
  const Reg word = ir_.word(program_.argument_of(id));
  return dtype == DType::Bool ? word > 0 : bitcast(convert(word, bits_dtype(dtype)), dtype);
}

void ValueEmitter::compute(ValueId id) {
  const Value& value = program_.values[id];
  const auto [first, second, third] = value.operands;
  switch (value.kind) {
    case ValueKind::Affine: return set(id, affine(id));
    case ValueKind::Within: return set(id, within(id));
    case ValueKind::Checked: return set(id, checked(value));
    case ValueKind::Load: return set(id, read(value.slot, first, second == kNoValue ? Reg() : get(second)));
    case ValueKind::Apply: {
      std::vector<Reg> operands;
      Value::for_each_input(value, [&](ValueId input) { operands.push_back(get(input)); });
      const bool picks_piece = !regions.empty() && value.op == ScalarOp::Where && operands[0].lanes == 1;
      const Reg result = picks_piece ? select_whole(operands[0], operands[1], operands[2])
                                     : apply(value.op, value.dtype, operands);
      return set(id, regions.empty() || value.dtype == DType::Bool ? result : splat(result, lanes_of(id)));
    }
    default: return;  // Arguments are read on entry, and counters by their loops.
  }
}

void ValueEmitter::emit_prefetch(const Prefetch& wanted) {
  Place ahead = first_place(wanted.buffer, wanted.offsets.front());
  for (const ValueId other : wanted.offsets | std::views::drop(1))
    ahead.offset = greater(ahead.offset, affine(other));
  prefetch_lines(ahead + get(program_.factor(wanted.offsets.front(), wanted.axis)) * wanted.steps);
}

void ValueEmitter::prefetch_lines(const Place& ahead) const {
  for (std::int64_t lane = 0; lane < lanes.count; lane += kCacheLine / size_of(ahead.dtype))
    prefetch(ahead + lane, 1);
}

bool ValueEmitter::steps_through_lanes(ValueId id) const {
  return program_.values[id].kind == ValueKind::Affine && lane_stride(id) != Stride::None &&
         program_.factor(id, lanes.axis) != kNoValue;
}

Stride ValueEmitter::lane_stride(ValueId index) const {
  return lanes.axis == kNoAxis ? Stride::None : program_.stride(index, lanes.axis);
}

Reg ValueEmitter::get(ValueId id) {
  if (!steps_through_lanes(id)) return registers_[id];
  return registers_[id] + ir_.iota(DType::Int64, lanes.count) * registers_[program_.factor(id, lanes.axis)];
}

/// `get` adds the other lanes' steps, where they are needed.
Reg ValueEmitter::affine(ValueId id) {
  const Value& value = program_.values[id];
  Reg sum = registers_[value.operands[0]];
  // Outer terms first, so that their sum can be hoisted.
  std::vector<Term> terms = value.terms;
  std::ranges::stable_partition(terms, [&](const Term& term) { return lanes_of(term.variable) == 1; });
  for (const auto& [factor, variable] : terms) {
    const Value& source = program_.values[variable];
    sum = sum + registers_[factor] * (source.kind == ValueKind::Axis ? counters[source.slot] : get(variable));
  }
  return sum;
}

Reg ValueEmitter::within(ValueId id) {
  const auto [index, bound, unused] = program_.values[id].operands;
  if (std::ranges::count(regions, id) > 0) return is_below(registers_[index], get(bound));
  if (lane_stride(index) != Stride::Unit) return is_below(get(index), get(bound));
  return lanes_between(-registers_[index], get(bound) - registers_[index], lanes.count);
}

Reg ValueEmitter::checked(const Value& value) {
  const Reg given = get(value.operands[0]);
  const Reg bound = get(value.operands[1]);
  if (given.lanes > 1) return wrapped(given, bound, value.slot);
  // A scalar index is nearly always in range and not negative, which one unsigned comparison shows.
  const Variable index = ir_.variable(given);
  ir_.branch(~is_below(given, bound), [&] { index.set(wrapped(given, bound, value.slot)); });
  return index.get();
}

/// Counts a negative index from the end. One that is still out of range is reported in its fault, and gives
/// 0.
Reg ValueEmitter::wrapped(const Reg& given, const Reg& bound, int fault_slot) {
  const Reg index = select(given < 0, given + bound, given);
  const Reg is_valid = is_below(index, bound);
  const Reg is_faulty = both(~is_valid, given.lanes > 1 ? lanes.mask : Reg());
  ir_.branch(any_lane(is_faulty), [&] {
    const Reg culprits = select(is_faulty, given, given.like(std::numeric_limits<std::int64_t>::min()));
    const Place fault{ir_.pointer_word(Words(program_).faults()), DType::Int64, ir_.literal(2 * fault_slot)};
    store(fault, reduce_lanes(ScalarOp::Maximum, culprits, 1));
    store(fault + 1, bound);
  });
  return select(is_valid, index, index.like(0));
}

Place ValueEmitter::first_place(int buffer, ValueId offset) {
  return {buffers_[buffer], program_.buffers[buffer], affine(offset)};
}

Place ValueEmitter::scattered_place(int buffer, ValueId offset) {
  return {buffers_[buffer], program_.buffers[buffer], get(offset)};
}

Reg ValueEmitter::read(int buffer, ValueId offset, const Reg& condition) {
  const Place first{buffers_[buffer], program_.buffers[buffer], registers_[offset]};
  const Stride stride = lane_stride(offset);
  if (stride == Stride::None) return load(first, 1, condition);

  const int step = program_.small_step(offset, lanes.axis);
  const auto load_where = [&](const Reg& mask) {
    return step != 0 ? load(first, lanes.count, mask, step)
                     : load(scattered_place(buffer, offset), lanes.count, mask);
  };
  if (step == 1 && !lanes.mask && !program_.is_plain(offset)) {
    // A row that was looked up is far from the last one, so its next vector is prefetched.
    const Reg rest = ranges[lanes.axis].to - counters[lanes.axis] - lanes.count;
    prefetch_lines(first + lesser(rest, rest.like(lanes.count)));
  }
  if (!condition) return load_where(lanes.mask);
  // A load with no active lane is skipped. A gather would cost as much as ever, and a masked load far more if
  // it pointed at an unmapped page.
  const Variable value = ir_.variable(splat(ir_.literal(0, first.dtype), lanes.count));
  ir_.branch(any_lane(condition),
             [&] { value.set(load_where(both(lanes.mask, condition.lanes > 1 ? condition : Reg()))); });
  return value.get();
}

void ValueEmitter::write(const Store& target, const Reg& non_temporal) {
  const Stride stride = lane_stride(target.offset);
  const DType dtype = program_.buffers[target.buffer];
  Reg value = get(target.value);
  if (target.combine != kAssign)
    value = apply(target.combine, dtype, {read(target.buffer, target.offset, {}), value});
  const Place place{buffers_[target.buffer], dtype, registers_[target.offset]};
  if (stride == Stride::None) return store(place, value);

  value = splat(value, lanes.count);
  const int step = program_.small_step(target.offset, lanes.axis);
  if (step == 0) return store(scattered_place(target.buffer, target.offset), value, lanes.mask);
  if (step != 1 || !non_temporal || (lanes.mask && !lanes.is_full) ||
      lanes.count * size_of(dtype) < kCacheLine)
    return store(place, value, lanes.mask, step);
  const Reg is_aligned = (place.address() & (kCacheLine - 1)) < 1;
  ir_.branch(
      both(non_temporal & is_aligned, lanes.is_full), [&] { store_non_temporal(place, value); },
      [&] { store(place, value, lanes.mask); });
}

}  // namespace tarry::cpu
