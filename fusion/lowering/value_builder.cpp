#include "fusion/lowering/value_builder.h"

#include <algorithm>

#include "graph/dtype_traits.h"

namespace tarry::fusion {
namespace {

int slot_in(std::vector<std::int32_t>& slots, std::int32_t wanted) {
  const auto slot = std::ranges::find(slots, wanted) - slots.begin();
  if (slot == std::ssize(slots)) slots.push_back(wanted);
  return static_cast<int>(slot);
}

/// Clears the low `count` bits of a 64-bit value, and sets the one above them if any of them was set. A later
/// rounding to fewer digits then still sees on which side of a tie the value lay.
ValueId round_to_odd(ValueBuilder& values, ValueId x, int count) {
  const auto word = [&](ScalarOp op, ValueId a, ValueId b) {
    return values.apply(op, DType::UInt64, {a, b});
  };
  const std::uint64_t low = (std::uint64_t{1} << count) - 1;
  const ValueId dropped = values.add({.dtype = DType::UInt64, .bits = low});
  const ValueId kept = values.add({.dtype = DType::UInt64, .bits = ~low});
  const DType dtype = values[x].dtype;
  const ValueId bits = values.apply(ScalarOp::Bitcast, DType::UInt64, {x});
  const ValueId carried = word(ScalarOp::Add, word(ScalarOp::And, bits, dropped), dropped);
  const ValueId odd = word(ScalarOp::And, word(ScalarOp::Or, bits, carried), kept);
  return values.apply(ScalarOp::Bitcast, dtype, {odd});
}

/// Back ends make 16-bit floats from float32 alone. This is a value that float32 holds exactly, and that
/// rounds to `dtype` as `x` does.
ValueId ready_to_round_twice(ValueBuilder& values, ValueId x, DType dtype) {
  const DType from = values[x].dtype;
  // An integer that float32 cannot hold is beyond the range of float16.
  if (from != DType::Float64 && (size_of(from) <= 2 || dtype == DType::Float16)) return x;
  ValueId wide = values.cast(x, DType::Float64);
  if (is_integer(from) && size_of(from) == 8) {
    const ValueId limit = values.cast(values.add({.bits = std::uint64_t{1} << 53}), DType::Float64);
    const ValueId size = values.apply(ScalarOp::Abs, DType::Float64, {wide});
    const ValueId is_exact = values.apply(ScalarOp::Less, DType::Bool, {size, limit});
    const ValueId shortened = values.cast(round_to_odd(values, x, 64 - 53), DType::Float64);
    wide = values.apply(ScalarOp::Where, DType::Float64, {is_exact, wide, shortened});
  }
  // Two more than float16 has, and few enough for those subnormals of float32 that bfloat16 can tell from 0.
  constexpr int kDigits = 13;
  return round_to_odd(values, wide, 53 - kDigits);
}

}  // namespace

Size size_in(const Step& step, ValueId id, SizeTable& sizes) {
  const Value& value = step.program.values[id];
  return value.kind == ValueKind::Size ? sizes[step.sizes[value.slot]]
                                       : sizes.constant(static_cast<std::int64_t>(value.bits));
}

ScalarOp canonical(ScalarOp op, DType dtype) {
  if (dtype != DType::Bool) return op;
  if (op == ScalarOp::Add || op == ScalarOp::Maximum) return ScalarOp::Or;
  return op == ScalarOp::Multiply || op == ScalarOp::Minimum ? ScalarOp::And : op;
}

ValueId ValueBuilder::add(Value value) {
  std::vector<Value>& values = step_.program.values;
  Value::for_each_input(value, [&](ValueId input) { value.varies |= values[input].varies; });
  if (value.is_reduction()) value.varies = value.varies - value.reduced;
  const auto [entry, is_new] = ids_.try_emplace(value, static_cast<ValueId>(values.size()));
  if (is_new) values.push_back(std::move(value));
  return entry->second;
}

ValueId ValueBuilder::size(Size size) {
  if (const auto known = size.known()) return add({.bits = static_cast<std::uint64_t>(*known)});
  const int slot = slot_in(step_.sizes, size.id());
  step_.program.size_count = static_cast<int>(step_.sizes.size());
  return add({.kind = ValueKind::Size, .slot = slot});
}

ValueId ValueBuilder::constant(OpId op, DType dtype) {
  const int slot = slot_in(step_.constants, op);
  step_.program.constant_count = static_cast<int>(step_.constants.size());
  return add({.kind = ValueKind::Constant, .dtype = dtype, .slot = slot});
}

ValueId ValueBuilder::cast(ValueId value, DType dtype) {
  const DType from = (*this)[value].dtype;
  if (from == dtype) return value;
  if ((is_16_bit_float(from) || is_16_bit_float(dtype)) && from != DType::Float32 &&
      dtype != DType::Float32) {
    value = cast(is_16_bit_float(dtype) ? ready_to_round_twice(*this, value, dtype) : value, DType::Float32);
  }
  return add({.kind = ValueKind::Apply,
              .dtype = dtype,
              .op = ScalarOp::Cast,
              .operands = {value, kNoValue, kNoValue}});
}

ValueId ValueBuilder::apply(ScalarOp op, DType dtype, std::vector<ValueId> operands) {
  if (op == ScalarOp::Cast) return cast(operands[0], dtype);
  if (is_16_bit_float(dtype) && (op == ScalarOp::Negative || op == ScalarOp::Abs)) {
    // Only the sign changes, so there is nothing to widen or round.
    const ValueId bits = apply(ScalarOp::Bitcast, DType::UInt16, operands);
    const ValueId mask = add({.dtype = DType::UInt16, .bits = op == ScalarOp::Abs ? 0x7fffU : 0x8000U});
    return apply(ScalarOp::Bitcast, dtype,
                 {apply(op == ScalarOp::Abs ? ScalarOp::And : ScalarOp::Xor, DType::UInt16, {bits, mask})});
  }
  const auto is_narrow = [&](ValueId operand) { return is_16_bit_float((*this)[operand].dtype); };
  const bool widens =
      std::ranges::any_of(operands, is_narrow) && op != ScalarOp::Bitcast && op != ScalarOp::Where;
  Value value{.kind = ValueKind::Apply,
              .dtype = widens && is_float(dtype) ? DType::Float32 : dtype,
              .op = canonical(op, dtype)};
  std::ranges::transform(operands, value.operands.begin(),
                         [&](ValueId operand) { return widens ? cast(operand, DType::Float32) : operand; });
  return cast(add(value), dtype);
}

int ValueBuilder::buffer_slot(OpId op, DType dtype) {
  const int slot = slot_in(step_.buffers, op);
  step_.program.buffers.resize(step_.buffers.size(), dtype);
  return slot;
}

int ValueBuilder::fault_slot(OpId op) {
  const int slot = slot_in(step_.faults, op);
  step_.program.fault_count = static_cast<int>(step_.faults.size());
  return slot;
}

}  // namespace tarry::fusion
