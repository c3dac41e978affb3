#include "kernels/cpu/loops/attention/row_emitter.h"

#include <algorithm>
#include <limits>

namespace tarry::cpu {

RowEmitter::RowEmitter(Ir& ir, const Stage& stage, AxisId key_axis)
    : program(stage.program),
      values(ir, stage.program),
      ir_(ir),
      row_axes_(stage.row_axes),
      key_axis_(key_axis) {}

Place RowEmitter::field_at(std::size_t offset, DType dtype) const {
  return {ir_.pointer_word(Words(program).tile()), dtype,
          ir_.literal(static_cast<int>(offset) / size_of(dtype))};
}

void RowEmitter::for_each_row(const std::function<void(const Reg& row)>& body) {
  for (const AxisId axis : row_axes_) values.counters[axis] = values.ranges[axis].from;
  const Range rows = values.ranges[row_axes_.back()];
  ir_.count(rows.from, rows.to, 1, [&](const Reg& counter) {
    values.counters[row_axes_.back()] = counter;
    body(counter - rows.from);
  });
}

void RowEmitter::at_keys(const Reg& first, int lanes, const Reg& end, const std::function<void()>& body) {
  values.counters[key_axis_] = first;
  values.lanes = {.axis = key_axis_,
                  .count = lanes,
                  .mask = end ? lanes_between(first.like(0), end - first, lanes) : Reg()};
  body();
  values.lanes = {};
}

std::vector<ValueId> RowEmitter::steps_to(ValueId root, std::initializer_list<ValueId> given) const {
  std::vector<bool> is_needed(program.values.size());
  is_needed[root] = true;
  std::vector<ValueId> steps;
  for (ValueId id = root; id >= 0; --id) {
    if (!is_needed[id] || std::ranges::count(given, id) > 0) continue;
    steps.push_back(id);
    Value::for_each_input(program.values[id], [&](ValueId input) { is_needed[input] = true; });
  }
  std::ranges::reverse(steps);
  return steps;
}

void RowEmitter::compute_for_row(const std::vector<ValueId>& steps) {
  for (const ValueId id : steps) {
    if (!varies_along_keys(id)) values.compute(id);
  }
}

void RowEmitter::compute_for_keys(const std::vector<ValueId>& steps) {
  for (const ValueId id : steps) {
    if (varies_along_keys(id)) values.compute(id);
  }
}

Reg highest_of(Reg x, int lanes) {
  while (x.lanes > lanes) x = greater(slice(x, 0, x.lanes / 2), slice(x, x.lanes / 2, x.lanes / 2));
  return x;
}

LargestMagnitude::LargestMagnitude(Ir& ir)
    : bits_(ir.variable(splat(ir.literal(0, DType::Int32), ir.set().lanes()))) {}

/// Without their signs, floats are in the order of their bits.
void LargestMagnitude::add(const Reg& x, const Reg& mask) const {
  const Reg bits = bitcast(x, DType::Int32) & std::numeric_limits<std::int32_t>::max();
  bits_.set(greater(bits_.get(), mask ? select(mask, bits, bits.like(0)) : bits));
}

Reg LargestMagnitude::get() const { return bitcast(highest_of(bits_.get(), 1), DType::Float32); }

}  // namespace tarry::cpu
