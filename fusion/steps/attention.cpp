#include "fusion/steps/attention.h"

#include <algorithm>

#include "fusion/lowering/value_builder.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

using AxisList = std::vector<AxisId>;

AxisList axes_besides(const Program& program, const AxisList& row_axes) {
  AxisList axes;
  for (AxisId axis = 0; axis < std::ssize(program.axes); ++axis) {
    if (std::ranges::count(row_axes, axis) == 0) axes.push_back(axis);
  }
  return axes;
}

/// Whether `axes` is a single axis, along which every access of the step to `tensor` runs through a whole
/// row in order. Column c of a tile is then the same key in all three stages.
bool walks_rows(const Step& step, OpId tensor, const AxisList& axes, Size row_length, const Dataflow& flow) {
  if (axes.size() != 1 || !points_of(step, axes, flow).is(row_length)) return false;
  const auto walks = [&](int buffer, ValueId offset) {
    return step.buffers[buffer] != tensor ||
           step.program.stride(offset, axes.front()) == Program::Stride::Unit;
  };
  const Store& store = step.program.stores.front();
  return walks(store.buffer, store.offset) &&
         std::ranges::all_of(step.program.values, [&](const Value& value) {
           return value.kind != ValueKind::Load || walks(value.slot, value.operands[0]);
         });
}

bool is_float32(const Value& value, ValueKind kind, ScalarOp op) {
  return value.kind == kind && value.op == op && value.dtype == DType::Float32;
}

/// The other operand of a binary op that has `one` as an operand, or else `kNoValue`.
ValueId operand_beside(const Value& value, ValueId one) {
  if (value.operands[0] == one) return value.operands[1];
  return value.operands[1] == one ? value.operands[0] : kNoValue;
}

/// Whether `shift` is the maximum, or `maximum(max, constant)`, which keeps a fully masked row from NaN.
bool is_shift(const Program& program, ValueId shift, ValueId max) {
  if (shift == max) return true;
  if (!is_float32(program.values[shift], ValueKind::Apply, ScalarOp::Maximum)) return false;
  const ValueId floor = operand_beside(program.values[shift], max);
  return floor != kNoValue && program.values[floor].varies.empty();
}

/// Whether `weight` is `exp * c` or `exp / c`, for a `c` that is the same along the row. Being linear in
/// `exp`, it can then be applied to the sum of `exp * value` instead.
bool is_scaled(const Program& program, const Value& weight, ValueId exp, AxisId key_axis) {
  const bool multiplies = is_float32(weight, ValueKind::Apply, ScalarOp::Multiply);
  const bool divides = is_float32(weight, ValueKind::Apply, ScalarOp::Divide) && weight.operands[0] == exp;
  const ValueId scale = operand_beside(weight, exp);
  return (multiplies || divides) && scale != kNoValue && !program.values[scale].varies.has(key_axis);
}

std::optional<OnlineSoftmax> match_online_softmax(const Program& program, AxisId key_axis) {
  using enum ScalarOp;
  using enum ValueKind;
  const std::vector<Value>& values = program.values;
  std::vector<ValueId> reductions;
  for (ValueId id = 0; id < std::ssize(values); ++id) {
    if (values[id].is_reduction()) reductions.push_back(id);
  }
  if (reductions.size() != 2) return {};

  const ValueId max = reductions[0];
  const ValueId total = reductions[1];
  if (!is_float32(values[max], Reduce, Maximum) || !is_float32(values[total], Reduce, Add)) return {};
  const ValueId score = values[max].operands[0];
  const ValueId exp = values[total].operands[0];
  if (!is_float32(values[exp], Apply, Exp)) return {};
  const Value& difference = values[values[exp].operands[0]];
  if (!is_float32(difference, Apply, Subtract) || difference.operands[0] != score) return {};
  const ValueId shift = difference.operands[1];
  if (!is_shift(program, shift, max)) return {};
  if (!is_scaled(program, values[program.stores.front().value], exp, key_axis)) return {};
  return OnlineSoftmax{.score = score, .running_max = max, .shift = shift, .exp = exp, .total = total};
}

}  // namespace

Obstacle obstacle_to_attention(const RowChain& chain, const std::vector<Step>& steps, const Dataflow& flow,
                               const Target& target) {
  if (chain.links.size() < kAttentionStages) return chain.end;
  const Step& first = steps[chain.links[0].step];
  const Step& middle = steps[chain.links[1].step];
  const Step& last = steps[chain.links[2].step];
  const Gemm& scores = first.program.gemm;
  const Gemm& results = last.program.gemm;
  if (middle.program.gemm || !results) return "the steps are not a GEMM, a row program and a GEMM";
  if (first.program.values[scores.value].dtype != DType::Float32 ||
      last.program.values[results.value].dtype != DType::Float32) {
    return "the GEMMs do not accumulate in float32";
  }
  if (!points_of(first, scores.rows, flow).is(points_of(last, results.rows, flow)))
    return "the two GEMMs cut their rows into different batches";
  if (points_of(first, scores.k, flow) > target.limits.attention_head ||
      points_of(last, results.columns, flow) > target.limits.attention_head) {
    return "the heads are too wide for the registers";
  }

  const auto reductions = std::ranges::count_if(middle.program.values, &Value::is_reduction);
  if (!middle.program.serial.empty()) return "the row program has a scan";
  if (reductions == 0) return "the row program has no reduction";
  if (reductions > kMostOnlineReductions)
    return "the row program has too many reductions, each of which would compute the scores again";

  const AxisList keys = axes_besides(middle.program, chain.links[1].row_axes);
  const Size length = chain.links[0].row_length;
  const bool keeps_order = chain.links[1].row_length.is(length) &&
                           walks_rows(first, result_of(first), scores.columns, length, flow) &&
                           walks_rows(middle, result_of(first), keys, length, flow) &&
                           walks_rows(middle, result_of(middle), keys, length, flow) &&
                           walks_rows(last, result_of(middle), results.k, length, flow);
  if (!keeps_order) return "the three steps do not go through the keys in one order";
  return {};
}

void mark_as_attention(Step& step) {
  step.kind = StepKind::Attention;
  Stage& middle = step.stages[1];
  middle.key_axis = axes_besides(middle.program, middle.row_axes).front();
  // Rescaling cannot undo what the second GEMM's prologue does to a weight, such as rounding it to 16 bits.
  const Stage& last = step.stages[2];
  if (last.is_passed_in(last.program.gemm.left.value))
    middle.online_softmax = match_online_softmax(middle.program, middle.key_axis);
}

}  // namespace tarry::fusion
