#include "kernels/cuda/emit/softmax_form.h"

#include <algorithm>

namespace tarry::cuda {
namespace {

bool is(const Value& value, ValueKind kind, ScalarOp op) {
  return value.kind == kind && value.op == op && value.dtype == DType::Float32;
}

/// The operand of a commutative op that is not `one`, if that is the other.
ValueId beside(const Value& value, ValueId one) {
  if (value.operands[0] == one) return value.operands[1];
  return value.operands[1] == one ? value.operands[0] : kNoValue;
}

}  // namespace

std::optional<SoftmaxForm> find_softmax_form(const Program& program, AxisId along) {
  using enum ScalarOp;
  using enum ValueKind;
  const std::vector<Value>& values = program.values;
  std::vector<ValueId> reduced;
  for (ValueId id = 0; id < std::ssize(values); ++id) {
    if (values[id].is_reduction()) reduced.push_back(id);
  }
  if (reduced.size() != 2 || !is(values[reduced[0]], Reduce, Maximum) || !is(values[reduced[1]], Reduce, Add))
    return {};
  SoftmaxForm form{.score = values[reduced[0]].operands[0],
                   .running_max = reduced[0],
                   .exp = values[reduced[1]].operands[0],
                   .total = reduced[1]};

  if (!is(values[form.exp], Apply, Exp)) return {};
  const Value& difference = values[values[form.exp].operands[0]];
  if (!is(difference, Apply, Subtract) || difference.operands[0] != form.score) return {};
  form.shift = difference.operands[1];
  if (form.shift != form.running_max) {
    const ValueId floor = beside(values[form.shift], form.running_max);
    if (!is(values[form.shift], Apply, Maximum) || floor == kNoValue || !values[floor].varies.empty())
      return {};
  }

  const Value& weight = values[program.stores.front().value];
  const bool scales =
      is(weight, Apply, Multiply) || (is(weight, Apply, Divide) && weight.operands[0] == form.exp);
  const ValueId scale = beside(weight, form.exp);
  if (!scales || scale == kNoValue || values[scale].varies.has(along)) return {};
  return form;
}

}  // namespace tarry::cuda
