#include "fusion/gemm/gemm_operands.h"

#include <algorithm>

#include "fusion/gemm/gemm_axes.h"
#include "fusion/gemm/panel_operand.h"
#include "fusion/gemm/quantized_pattern.h"
#include "fusion/gemm/winograd_pattern.h"

namespace tarry::fusion {
namespace {

GemmOperand unquantized_operand(const Program& program, ValueId id) {
  GemmOperand operand{.value = id, .encoded = id};
  const Value& value = program.values[id];
  if (value.kind == ValueKind::Apply && value.op == ScalarOp::Cast &&
      is_narrow_factor(program.values[value.operands[0]].dtype, value.dtype)) {
    operand.encoding = GemmOperand::Encoding::Widened;
    operand.encoded = value.operands[0];
  }
  const Value& encoded = program.values[operand.encoded];
  operand.dtype = encoded.dtype;
  if (program.is_plain_load(operand.encoded)) operand.in_place = {encoded.slot, encoded.operands[0]};
  return operand;
}

}  // namespace

bool describe_gemm(Step& step, const Dataflow& flow, const std::vector<OpForm>& forms, const Target& target,
                   RefusedCandidates& refused) {
  Gemm& gemm = step.program.gemm;
  gemm.left = unquantized_operand(step.program, gemm.left.value);
  gemm.right = unquantized_operand(step.program, gemm.right.value);

  const OpId contraction = *std::ranges::find(step.ops, Form::Gemm, [&](OpId op) { return forms[op].form; });
  if (!forms[contraction].is_quantized) {
    if (!match_panels(step, flow.sizes(), target)) {
      choose_right_operand(step, flow.sizes(), target);
      sort_gemm_axes(step.program);
    }
    match_winograd(step, flow.sizes(), target);
    return true;
  }
  const std::optional<std::string_view> reason = match_quantized_gemm(step, flow);
  if (reason) refused.emplace(contraction, *reason);
  return !reason;
}

}  // namespace tarry::fusion
