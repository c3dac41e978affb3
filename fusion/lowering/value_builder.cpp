#include "fusion/lowering/value_builder.h"

#include <algorithm>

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

ValueId ValueBuilder::add(Value value) {
  std::vector<Value>& values = step_.program.values;
  Value::for_each_input(value, [&](ValueId input) { value.varies |= values[input].varies; });
  if (value.is_reduction()) value.varies = value.varies - value.reduced;
  const auto [entry, is_new] = ids_.try_emplace(value, static_cast<ValueId>(values.size()));
  if (is_new) values.push_back(std::move(value));
  return entry->second;
}

ValueId ValueBuilder::size(Size size) {
  if (const auto known = size.known()) return literal(static_cast<std::uint64_t>(*known), DType::Int64);
  const int slot = slot_in(step_.sizes, size.id());
  step_.program.size_count = static_cast<int>(step_.sizes.size());
  return add({.kind = ValueKind::Size, .slot = slot});
}

ValueId ValueBuilder::constant(OpId op, DType dtype) {
  const int slot = slot_in(step_.constants, op);
  step_.program.constant_count = static_cast<int>(step_.constants.size());
  return add({.kind = ValueKind::Constant, .dtype = dtype, .slot = slot});
}

ValueId ValueBuilder::apply(ScalarOp op, DType dtype, const std::vector<ValueId>& operands) {
  if (op == ScalarOp::Cast && (*this)[operands[0]].dtype == dtype) return operands[0];
  Value value{.kind = ValueKind::Apply, .dtype = dtype, .op = op};
  std::ranges::copy(operands, value.operands.begin());
  return add(std::move(value));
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

Size points_of(const Step& step, std::span<const AxisId> axes, const Dataflow& flow) {
  Size count = flow.sizes().constant(1);
  for (const AxisId axis : axes) count = count * size_in(step, step.program.axes[axis].extent, flow.sizes());
  return count;
}

}  // namespace tarry::fusion
