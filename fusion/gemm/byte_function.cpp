#include "fusion/gemm/byte_function.h"

#include <bit>
#include <cmath>
#include <set>

#include "fusion/lowering/value_builder.h"
#include "graph/dtype_traits.h"

namespace tarry::fusion {
namespace {

/// A float32 holds every whole number below this, and the product of two fits in an int64.
constexpr std::int64_t kExactLimit = 1 << 24;

/// The number that `dtype` makes of an exact result. Integers wrap.
std::optional<std::int64_t> held_as(DType dtype, std::int64_t number) {
  if (dtype == DType::Bool) return number != 0 ? 1 : 0;
  if (is_integer(dtype)) {
    const int unused_bits = 64 - bit_width(dtype);
    const std::uint64_t high = static_cast<std::uint64_t>(number) << unused_bits;
    number = is_signed(dtype) ? static_cast<std::int64_t>(high) >> unused_bits
                              : static_cast<std::int64_t>(high >> unused_bits);
    if (!is_signed(dtype) && number < 0) return std::nullopt;
  } else if (dtype != DType::Float32) {
    return std::nullopt;
  }
  return number > -kExactLimit && number < kExactLimit ? std::optional(number) : std::nullopt;
}

std::optional<std::int64_t> number_of(DType dtype, std::uint64_t bits) {
  if (dtype != DType::Float32) return held_as(dtype, static_cast<std::int64_t>(bits));
  const auto real = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (real != std::trunc(real) || std::abs(real) >= kExactLimit) return std::nullopt;
  return static_cast<std::int64_t>(real);
}

bool is_given(const Value& value) {
  return value.kind == ValueKind::Literal || value.kind == ValueKind::Size ||
         value.kind == ValueKind::Constant;
}

/// The number of a literal, a size or a constant, to which the plan is then tied.
std::optional<std::int64_t> specialize(const Step& step, ValueId id, const Dataflow& flow) {
  const Value& value = step.program.values[id];
  if (value.kind == ValueKind::Literal) return number_of(value.dtype, value.bits);
  if (value.kind == ValueKind::Size)
    return held_as(value.dtype, size_in(step, id, flow.sizes()).specialize());
  const std::int64_t bits = flow.short_bits(step.constants[value.slot]).specialize();
  return bits == kNotShort ? std::nullopt : number_of(value.dtype, bits);
}

/// The value and all that it is computed from, down to its loads.
std::set<ValueId> with_inputs(const Program& program, ValueId value) {
  std::set<ValueId> found{value};
  for (ValueId id = value; id >= 0; --id) {
    if (found.contains(id) && program.values[id].kind != ValueKind::Load)
      Value::for_each_input(program.values[id], [&](ValueId input) { found.insert(input); });
  }
  return found;
}

}  // namespace

std::optional<ByteFunction> ByteFunction::of(const Step& step, ValueId value, const Dataflow& flow) {
  const Program& program = step.program;
  ByteFunction function(program);
  std::vector<ValueId> given;
  for (const ValueId id : with_inputs(program, value)) {
    const Value& input = program.values[id];
    (is_given(input) ? given : function.steps_).push_back(id);
    if (input.kind == ValueKind::Load) {
      const bool is_byte = is_integer(input.dtype) && size_of(input.dtype) == 1;
      if (function.load_ != kNoValue || !is_byte || !program.is_plain_load(id)) return std::nullopt;
      function.load_ = id;
    } else if (input.kind == ValueKind::Axis) {
      if (function.axis_ != kNoAxis) return std::nullopt;
      function.axis_ = input.slot;
    }
  }
  if (function.load_ == kNoValue) return std::nullopt;

  for (const ValueId id : given) {
    const std::optional<std::int64_t> number = specialize(step, id, flow);
    if (!number) return std::nullopt;
    function.numbers_[id] = *number;
  }
  return function;
}

std::optional<std::int64_t> ByteFunction::operator()(std::uint8_t byte, std::int64_t counter) {
  for (const ValueId id : steps_) {
    const Value& value = program_->values[id];
    const std::optional<std::int64_t> exact = calculate(value, byte, counter);
    const std::optional<std::int64_t> held = exact ? held_as(value.dtype, *exact) : std::nullopt;
    if (!held) return std::nullopt;
    numbers_[id] = *held;
  }
  return numbers_[steps_.back()];
}

std::optional<std::int64_t> ByteFunction::calculate(const Value& value, std::uint8_t byte,
                                                    std::int64_t counter) const {
  switch (value.kind) {
    case ValueKind::Load: return byte;
    case ValueKind::Axis: return counter;
    case ValueKind::Apply: return apply(value);
    case ValueKind::Within: {
      const std::int64_t index = numbers_[value.operands[0]];
      return index >= 0 && index < numbers_[value.operands[1]];
    }
    case ValueKind::Affine: {
      std::int64_t sum = numbers_[value.operands[0]];
      for (const Term& term : value.terms) sum += numbers_[term.factor] * numbers_[term.variable];
      return sum;
    }
    default: return std::nullopt;
  }
}

std::optional<std::int64_t> ByteFunction::apply(const Value& value) const {
  const auto operand = [&](int place) { return numbers_[value.operands[place]]; };
  const bool is_from_float = is_float(program_->values[value.operands[0]].dtype);
  const auto is_plain_shift = [&] { return operand(1) >= 0 && operand(1) < 8; };
  switch (value.op) {
    // A cast of a float saturates, and its bits are not its number.
    case ScalarOp::Cast: return is_from_float ? std::nullopt : std::optional(operand(0));
    case ScalarOp::Bitcast:
      return is_from_float || is_float(value.dtype) ? std::nullopt : std::optional(operand(0));
    case ScalarOp::Add: return operand(0) + operand(1);
    case ScalarOp::Subtract: return operand(0) - operand(1);
    case ScalarOp::Multiply: return operand(0) * operand(1);
    case ScalarOp::And: return operand(0) & operand(1);
    case ScalarOp::Or: return operand(0) | operand(1);
    case ScalarOp::Xor: return operand(0) ^ operand(1);
    case ScalarOp::ShiftLeft:
      return is_plain_shift() ? std::optional(operand(0) << operand(1)) : std::nullopt;
    case ScalarOp::ShiftRight:
      return is_plain_shift() ? std::optional(operand(0) >> operand(1)) : std::nullopt;
    case ScalarOp::Equal: return operand(0) == operand(1);
    case ScalarOp::NotEqual: return operand(0) != operand(1);
    case ScalarOp::Less: return operand(0) < operand(1);
    case ScalarOp::LessEqual: return operand(0) <= operand(1);
    case ScalarOp::Where: return operand(0) != 0 ? operand(1) : operand(2);
    default: return std::nullopt;
  }
}

}  // namespace tarry::fusion
