
#include "graph/dtype_traits.h"
#include "graph/immediate.h"
#include "graph/verifier/subject.h"
#include "graph/verifier/verifier.h"

namespace tarry {
namespace {

bool is_launch_integer(const Value& value) {
  return (value.kind == ValueKind::Literal || value.kind == ValueKind::Size) && value.dtype == DType::Int64;
}

int operand_count(const Value& value) {
  switch (value.kind) {
    case ValueKind::Literal:
    case ValueKind::Size:
    case ValueKind::Constant:
    case ValueKind::Axis: return 0;
    case ValueKind::Affine:
    case ValueKind::Reduce:
    case ValueKind::Scan: return 1;
    case ValueKind::Within:
    case ValueKind::Checked:
    case ValueKind::Dot: return 2;
    case ValueKind::Load: return value.operands[1] == kNoValue ? 1 : 2;
    case ValueKind::Apply: break;
  }
  return info(value.op).arity;
}

void verify_inputs(const Program& program, ValueId id) {
  const Subject subject{"value", id};
  const Value& value = program.values[id];
  for (int place = 0; place < std::ssize(value.operands); ++place)
    subject.require((value.operands[place] != kNoValue) == (place < operand_count(value)),
                    "it has as many operands as its kind takes");
  AxisSet inherited;
  Value::for_each_input(value, [&](ValueId input) {
    subject.require(is_below(input, id), "its inputs come before it");
    inherited |= program.values[input].varies;
  });
  const AxisSet axes = AxisSet::below(static_cast<int>(program.axes.size()));
  subject.require((value.varies | value.reduced).within(axes), "its axes exist");
  subject.require(inherited.within(value.varies | value.reduced),
                  "it varies with all that its inputs vary with");
  subject.require(value.reduced.empty() != (value.is_reduction() || value.kind == ValueKind::Scan),
                  "reductions and scans, and only they, have axes to reduce");
  subject.require(!value.reduced.meets(program.parallel), "it reduces no parallel axis");
  subject.require(!value.is_reduction() || !value.varies.meets(value.reduced),
                  "it does not vary with an axis that it reduces");
}

void verify_apply(const Program& program, const Value& value, const Subject& subject) {
  const int arity = info(value.op).arity;
  const DType operands = program.values[value.operands[arity - 1]].dtype;
  if (value.op == ScalarOp::Cast) return;
  if (value.op == ScalarOp::Bitcast)
    return subject.require(size_of(operands) == size_of(value.dtype), "a bitcast keeps the width");
  // Until legalisation, arithmetic may mix a 16-bit float with a float32 number (graph/immediate.h).
  const auto agree = [&](DType a, DType b) {
    return immediate_dtype(value.op, a) == immediate_dtype(value.op, b);
  };
  for (int place = 0; place < arity; ++place) {
    const bool is_condition = value.op == ScalarOp::Where && place == 0;
    subject.require(agree(program.values[value.operands[place]].dtype, is_condition ? DType::Bool : operands),
                    "its operands have one dtype");
  }
  subject.require(agree(value.dtype, is_comparison(value.op) ? DType::Bool : operands),
                  "it has its operands' dtype, or is a comparison's bool");
}

void verify_types(const Program& program, ValueId id) {
  const Subject subject{"value", id};
  const Value& value = program.values[id];
  const auto operand = [&](int place) -> const Value& { return program.values[value.operands[place]]; };
  switch (value.kind) {
    case ValueKind::Literal: break;
    case ValueKind::Size:
      subject.require(is_below(value.slot, program.size_count), "its size is an argument");
      break;
    case ValueKind::Constant:
      subject.require(is_below(value.slot, program.constant_count), "its constant is an argument");
      break;
    case ValueKind::Axis:
      subject.require(is_below(value.slot, std::ssize(program.axes)) && value.varies.has(value.slot),
                      "a counter varies with its axis");
      break;
    case ValueKind::Affine:
      subject.require(is_launch_integer(operand(0)), "its start is a literal or a size");
      for (const auto& [factor, variable] : value.terms) {
        subject.require(is_launch_integer(program.values[factor]), "its factors are literals or sizes");
        subject.require(program.values[variable].dtype == DType::Int64, "indices are int64");
      }
      break;
    case ValueKind::Checked:
      subject.require(is_below(value.slot, program.fault_count), "its fault has a slot");
      [[fallthrough]];
    case ValueKind::Within:
      subject.require(operand(0).dtype == DType::Int64 && is_launch_integer(operand(1)),
                      "an int64 is compared with a literal or a size");
      break;
    case ValueKind::Load:
      subject.require(
          is_below(value.slot, std::ssize(program.buffers)) && program.buffers[value.slot] == value.dtype,
          "a load has its buffer's dtype");
      subject.require(operand(0).kind == ValueKind::Affine, "its offset is an affine index");
      subject.require(value.operands[1] == kNoValue || operand(1).dtype == DType::Bool,
                      "its condition is a bool");
      break;
    case ValueKind::Apply: verify_apply(program, value, subject); break;
    case ValueKind::Reduce:
    case ValueKind::Dot:
    case ValueKind::Scan:
      Value::for_each_input(value, [&](ValueId term) {
        subject.require(program.values[term].dtype == value.dtype, "its terms have its dtype");
      });
      break;
  }
}

void verify_store(const Program& program, int id) {
  const Subject subject{"store", id};
  const Store& store = program.stores[id];
  subject.require(
      is_below(store.offset, std::ssize(program.values)) && is_below(store.value, std::ssize(program.values)),
      "its offset and its value exist");
  const Value& offset = program.values[store.offset];
  const Value& value = program.values[store.value];
  subject.require(
      is_below(store.buffer, std::ssize(program.buffers)) && program.buffers[store.buffer] == value.dtype,
      "it has its buffer's dtype");
  subject.require(offset.kind == ValueKind::Affine, "its offset is an affine index");
  subject.require((offset.varies | value.varies).within(store.axes),
                  "it happens for each value of what it stores");
}

}  // namespace

void verify_values(const Program& program) {
  for (AxisId id = 0; const Axis& axis : program.axes) {
    const Subject subject{"axis", id};
    subject.require(
        is_below(axis.extent, std::ssize(program.values)) && is_launch_integer(program.values[axis.extent]),
        "its extent is a literal or a size");
    subject.require(
        axis.partial == kNoAxis || (is_below(axis.partial, std::ssize(program.axes)) && axis.partial != id),
        "another axis counts the parts of a split one");
    subject.require(!(program.parallel & program.serial).has(id++), "it is not both parallel and in order");
  }
  for (ValueId id = 0; id < std::ssize(program.values); ++id) {
    verify_inputs(program, id);
    verify_types(program, id);
  }
  for (int id = 0; id < std::ssize(program.stores); ++id) verify_store(program, id);
}

}  // namespace tarry
