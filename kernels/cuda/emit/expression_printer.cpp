#include "kernels/cuda/emit/expression_printer.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "graph/fail.h"
#include "graph/op.h"
#include "kernels/cuda/emit/arithmetic.h"

namespace tarry::cuda {

bool ExpressionPrinter::is_given(ValueId id) const {
  const ValueKind kind = program_.values[id].kind;
  return kind == ValueKind::Literal || kind == ValueKind::Size || kind == ValueKind::Constant ||
         kind == ValueKind::Axis;
}

std::string_view ExpressionPrinter::type(ValueId id) const {
  return indices_[id] ? "Index" : type_name(program_.values[id].dtype);
}

std::string ExpressionPrinter::operator()(ValueId id) const {
  const Value& value = program_.values[id];
  switch (value.kind) {
    case ValueKind::Literal: {
      if (!indices_[id]) return literal(value.bits, value.dtype);
      const auto number = static_cast<std::int64_t>(value.bits);
      return number < 0 ? fmt::format("({})", number) : fmt::to_string(number);
    }
    case ValueKind::Size: return fmt::format("{}s{}", prefix_, value.slot);
    case ValueKind::Constant: return fmt::format("{}c{}", prefix_, value.slot);
    case ValueKind::Axis: return value.slot == lane ? "at[k]" : counter(value.slot);
    default: return fmt::format("v{}{}", id, is_array(id) ? "[k]" : "");
  }
}

std::string ExpressionPrinter::as_data(ValueId id) const {
  return indices_[id] ? fmt::format("i64({})", (*this)(id)) : (*this)(id);
}

std::string ExpressionPrinter::affine(ValueId id) const {
  const Value& value = program_.values[id];
  const auto part = [&](ValueId input) { return indices_[id] ? (*this)(input) : as_data(input); };
  std::vector<std::string> parts;
  if (value.terms.empty() || !program_.is_literal(value.operands[0], 0))
    parts.push_back(part(value.operands[0]));
  for (const auto& [factor, variable] : value.terms) {
    parts.push_back(program_.is_literal(factor, 1) ? part(variable) : part(variable) + " * " + part(factor));
  }
  return fmt::to_string(fmt::join(parts, " + "));
}

std::string ExpressionPrinter::load(ValueId id) const {
  const Value& value = program_.values[id];
  std::string element = fmt::format("{}b{}[{}]", prefix_, value.slot, (*this)(value.operands[0]));
  if (value.operands[1] == kNoValue) return element;
  return fmt::format("{} ? {} : {}", (*this)(value.operands[1]), element, literal(0, value.dtype));
}

std::string ExpressionPrinter::expression(ValueId id) const {
  const Value& value = program_.values[id];
  const auto operand = [&](int place) { return (*this)(value.operands[place]); };
  switch (value.kind) {
    case ValueKind::Affine: return affine(id);
    case ValueKind::Load: return load(id);
    case ValueKind::Within: return fmt::format("{0} >= 0 && {0} < {1}", operand(0), operand(1));
    case ValueKind::Checked:
      return fmt::format("checked({}, {}, {}, {}faults + {})", operand(0), operand(1),
                         is_array(id) ? "at.has(k)" : "true", prefix_, value.slot);
    case ValueKind::Apply: {
      if (indices_[id])
        return fmt::format("{} {} {}", operand(0), value.op == ScalarOp::Divide ? '/' : '%', operand(1));
      std::vector<std::string> operands;
      Value::for_each_input(value, [&](ValueId input) { operands.push_back(as_data(input)); });
      return apply(value.op, program_.values[value.operands[operands.size() - 1]].dtype, value.dtype,
                   operands);
    }
    default: internal_error("a value has no expression");
  }
}

std::string ExpressionPrinter::store(const Store& store) const {
  const std::string element = fmt::format("{}b{}[{}]", prefix_, store.buffer, (*this)(store.offset));
  const std::string value = as_data(store.value);
  if (store.combine == kAssign) return fmt::format("{} = {};", element, value);
  return fmt::format("{} = {};", element,
                     combine(store.combine, program_.buffers[store.buffer], element, value));
}

std::string ExpressionPrinter::parameters() const {
  std::vector<std::string> parameters;
  parameters.reserve(program_.argument_count());
  for (int slot = 0; slot < std::ssize(program_.buffers); ++slot) {
    const bool written = std::ranges::count(program_.stores, slot, &Store::buffer) > 0;
    parameters.push_back(fmt::format("{}{}* {}b{}", written ? "" : "const ",
                                     type_name(program_.buffers[slot]), prefix_, slot));
  }
  for (int slot = 0; slot < program_.size_count; ++slot)
    parameters.push_back(fmt::format("Index {}s{}", prefix_, slot));
  parameters.resize(program_.argument_count(), "u64");
  for (ValueId id = 0; id < std::ssize(program_.values); ++id) {
    if (program_.values[id].kind != ValueKind::Constant) continue;
    parameters[program_.argument_of(id)] = fmt::format("{} {}", type(id), (*this)(id));
  }
  if (program_.fault_count > 0) parameters.push_back(fmt::format("Fault* {}faults", prefix_));
  return fmt::to_string(fmt::join(parameters, ", "));
}

std::string kernel_opening(std::string_view bounds, std::string_view parameters) {
  return fmt::format("extern \"C\" __global__ void __launch_bounds__({}) {}({}) {{", bounds, kKernelName,
                     parameters);
}

std::string index_types(IndexWidth width) {
  return fmt::format("using Index = i{0}; using Count = u{0};\n", width == IndexWidth::Narrow ? 32 : 64);
}

}  // namespace tarry::cuda
