#include "kernels/cpu/launch/quantized_operand.h"

#include <ranges>

namespace tarry::cpu {

std::optional<QuantizedOperand> QuantizedOperand::match(const Program& program, ValueId operand) {
  for (const int place : {0, 1}) {
    QuantizedOperand found(program);
    const ValueId level =
        found.operand_of(found.operand_of(operand, ScalarOp::Multiply, place), ScalarOp::Cast, 0);
    if (level == kNoValue || program.values[level].dtype != DType::Int8) continue;
    const ValueId scale = program.values[operand].operands[1 - place];
    found.quants_ = level;
    found.scales_ = found.is_plain_load(scale) ? scale : found.operand_of(scale, ScalarOp::Cast, 0);
    if (!found.is_plain_load(found.scales_) || !is_float(found.scales().dtype)) continue;
    if (found.is_plain_load(level) || found.match_nibbles(level)) return found;
  }
  return std::nullopt;
}

/// `kNoValue` unless `id` applies `op`.
ValueId QuantizedOperand::operand_of(ValueId id, ScalarOp op, int place) const {
  if (id == kNoValue) return kNoValue;
  const Value& value = program_->values[id];
  return value.kind == ValueKind::Apply && value.op == op ? value.operands[place] : kNoValue;
}

bool QuantizedOperand::is_plain_load(ValueId id) const {
  if (id == kNoValue) return false;
  const Value& load = program_->values[id];
  return load.kind == ValueKind::Load && load.operands[1] == kNoValue && program_->is_plain(load.operands[0]);
}

bool QuantizedOperand::expect_constant(ValueId id, std::int64_t number) {
  expected_.emplace_back(id, number);
  return id != kNoValue && program_->values[id].kind == ValueKind::Constant;
}

/// `int8(half == 0 ? byte & 15 : byte >> 4) - 8`.
bool QuantizedOperand::match_nibbles(ValueId level) {
  using enum ScalarOp;
  const ValueId nibble = operand_of(operand_of(level, Subtract, 0), Bitcast, 0);
  const ValueId is_low = operand_of(nibble, Where, 0);
  const ValueId low = operand_of(nibble, Where, 1);
  const ValueId high = operand_of(nibble, Where, 2);
  quants_ = operand_of(low, And, 0);
  if (!is_plain_load(quants_) || quants().dtype != DType::UInt8 ||
      operand_of(high, ShiftRight, 0) != quants_ || !expect_constant(operand_of(low, And, 1), 15) ||
      !expect_constant(operand_of(high, ShiftRight, 1), 4) ||
      !expect_constant(operand_of(level, Subtract, 1), 8) ||
      !expect_constant(operand_of(is_low, Equal, 1), 0)) {
    return false;
  }
  const ValueId half = operand_of(is_low, Equal, 0);
  const Value& index = program_->values[half];
  if (index.kind != ValueKind::Affine || index.varies.size() != 1 ||
      !program_->is_literal(index.operands[0], 0))
    return false;
  half_ = index.varies.first();
  return program_->stride(half, half_) == Program::Stride::Unit && !quants().varies.has(half_);
}

std::optional<std::int64_t> QuantizedOperand::step_along(const Value& load, AxisList axes,
                                                         const Launch& launch) const {
  std::optional<std::int64_t> first;
  std::int64_t points = 1;
  for (const AxisId axis : axes | std::views::reverse) {
    const ValueId factor = program_->factor(load.operands[0], axis);
    const std::int64_t step = factor == kNoValue ? 0 : program_->integer(factor, launch.arguments);
    if (!first) first = step;
    if (step != *first * points) return std::nullopt;
    points *= program_->integer(program_->axes[axis].extent, launch.arguments);
  }
  return first.value_or(0);
}

std::optional<QuantizedOperand::Grids> QuantizedOperand::grids(const Launch& launch, AxisList lines,
                                                               AxisList blocks, AxisList within) const {
  const auto integer = [&](ValueId id) { return program_->integer(id, launch.arguments); };
  for (const auto& [id, number] : expected_) {
    if (integer(id) != number) return std::nullopt;
  }
  if (has_nibbles()) {
    if (within.empty() || within.front() != half_ || integer(program_->axes[half_].extent) != 2)
      return std::nullopt;
    within = within.subspan(1);
  }
  const auto grid_of = [&](const Value& load) -> std::optional<BlockGrid> {
    const auto line_step = step_along(load, lines, launch);
    const auto block_step = step_along(load, blocks, launch);
    if (!line_step || !block_step) return std::nullopt;
    return BlockGrid{integer(program_->values[load.operands[0]].operands[0]), *line_step, *block_step};
  };
  const auto of_quants = grid_of(quants());
  const auto of_scales = grid_of(scales());
  if (!of_quants || !of_scales || step_along(quants(), within, launch) != 1) return std::nullopt;
  return Grids{*of_quants, *of_scales};
}

}  // namespace tarry::cpu
