#include "fusion/value_builder.h"

#include <algorithm>

#include "graph/dtype_traits.h"

namespace tarry::fusion {
namespace {

int slot_in(std::vector<std::int32_t>& slots, std::int32_t wanted) {
  const auto slot = std::ranges::find(slots, wanted) - slots.begin();
  if (slot == std::ssize(slots)) slots.push_back(wanted);
  return static_cast<int>(slot);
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
  if (value.is_fold()) value.varies = value.varies - value.folds;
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
    value = cast(value, DType::Float32);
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
  const bool widens =
      is_16_bit_float((*this)[operands.back()].dtype) && op != ScalarOp::Bitcast && op != ScalarOp::Where;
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
