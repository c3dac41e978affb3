#include "graph/program.h"

#include <algorithm>
#include <bit>

namespace tarry {

int Program::argument_of(ValueId id) const {
  const Value& value = values[id];
  return static_cast<int>(buffers.size()) + (value.kind == ValueKind::Constant ? size_count : 0) + value.slot;
}

std::int64_t Program::integer(ValueId id, const std::int64_t* arguments) const {
  const Value& value = values[id];
  return value.kind == ValueKind::Literal ? static_cast<std::int64_t>(value.bits)
                                          : arguments[argument_of(id)];
}

bool Program::is_literal(ValueId id, std::int64_t literal) const {
  return values[id].kind == ValueKind::Literal && static_cast<std::int64_t>(values[id].bits) == literal;
}

bool Program::is_shift(ValueId id) const {
  const Value& value = values[id];
  if (value.kind != ValueKind::Apply || value.dtype != DType::Int64 ||
      (value.op != ScalarOp::Divide && value.op != ScalarOp::Fmod))
    return false;
  const Value& divisor = values[value.operands[1]];
  return divisor.kind == ValueKind::Literal && std::has_single_bit(divisor.bits);
}

bool Program::is_plain(ValueId index) const {
  return std::ranges::all_of(values[index].terms,
                             [&](const Term& term) { return values[term.variable].kind == ValueKind::Axis; });
}

ValueId Program::factor(ValueId index, AxisId axis) const {
  for (const Term& term : values[index].terms) {
    const Value& variable = values[term.variable];
    if (variable.kind == ValueKind::Axis && variable.slot == axis) return term.factor;
  }
  return kNoValue;
}

Program::Stride Program::stride(ValueId index, AxisId axis) const {
  if (!values[index].varies.has(axis)) return Stride::None;
  for (const Term& term : values[index].terms) {
    const Value& variable = values[term.variable];
    if (variable.kind != ValueKind::Axis && variable.varies.has(axis)) return Stride::Irregular;
  }
  const ValueId step = factor(index, axis);
  if (step == kNoValue) return Stride::Irregular;
  return is_literal(step, 1) ? Stride::Unit : is_literal(step, -1) ? Stride::Reversed : Stride::Constant;
}

int Program::small_step(ValueId offset, AxisId axis) const {
  if (const Stride kind = stride(offset, axis); kind == Stride::None || kind == Stride::Irregular) return 0;
  const Value& step = values[factor(offset, axis)];
  const auto number = static_cast<std::int64_t>(step.bits);
  return step.kind == ValueKind::Literal && number >= -1 && number <= kLargestShuffledStep
             ? static_cast<int>(number)
             : 0;
}

const Loop* only_inner_loop(const Program& program, const Loop& loop) {
  if (std::ranges::count(loop.body, Statement::Kind::Loop, &Statement::kind) != 1) return nullptr;
  return &program.loops[std::ranges::find(loop.body, Statement::Kind::Loop, &Statement::kind)->id];
}

const Loop* inner_loop_accumulating(const Program& program, const Loop& loop, ValueId id) {
  for (const Statement& statement : loop.body) {
    if (statement.kind != Statement::Kind::Loop) continue;
    const Loop& inner = program.loops[statement.id];
    if (std::ranges::count(inner.accumulators, id) > 0) return &inner;
  }
  return nullptr;
}

int sum_block(const Program& program, const Loop& loop) {
  int shortest = 0;
  for (const ValueId id : loop.accumulators) {
    const int block = program.values[id].accumulation.block;
    if (block > 0 && (shortest == 0 || block < shortest)) shortest = block;
  }
  return shortest;
}

int cost_of(const Value& value) {
  switch (value.kind) {
    case ValueKind::Apply:
    case ValueKind::Reduce:
    case ValueKind::Scan: return info(value.op).cost;
    case ValueKind::Checked: return 4;
    case ValueKind::Within:
    case ValueKind::Load:
    case ValueKind::Dot: return 1;
    default: return 0;
  }
}

int cost_of(const Program& program, const Block& block) {
  int cost = 0;
  for (const Statement& statement : block)
    cost += statement.kind == Statement::Kind::Compute ? cost_of(program.values[statement.id]) : 1;
  return cost;
}

}  // namespace tarry
