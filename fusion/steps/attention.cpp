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

/// The `x` of `where(x != x, c, x)`, with which exporters make a fully masked row 0. Any other value is
/// itself.
ValueId without_nan_guard(const Program& program, ValueId id, AxisId key_axis) {
  if (!is_float32(program.values[id], ValueKind::Apply, ScalarOp::Where)) return id;
  const auto [condition, replacement, x] = program.values[id].operands;
  const Value& test = program.values[condition];
  const bool tests_for_nan = test.kind == ValueKind::Apply && test.op == ScalarOp::NotEqual &&
                             test.operands[0] == x && test.operands[1] == x;
  return tests_for_nan && !program.values[replacement].varies.has(key_axis) ? x : id;
}

/// For `weight = exp(score - shift) * c`, with any shift and any `c` that are the same along the row.
std::optional<OnlineSoftmax> match_softmax(const Program& program, ValueId weight, AxisId key_axis) {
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
  if (values[shift].varies.has(key_axis) || !is_scaled(program, values[weight], exp, key_axis)) return {};
  return OnlineSoftmax{.score = score, .running_max = max, .shift = shift, .exp = exp, .total = total};
}

/// Rescaling needs a shift that follows the maximum, and has no weights to test for NaN.
std::optional<OnlineSoftmax> match_online_softmax(const Program& program, AxisId key_axis) {
  const auto softmax = match_softmax(program, program.stores.front().value, key_axis);
  return softmax && is_shift(program, softmax->shift, softmax->running_max) ? softmax : std::nullopt;
}

std::optional<OnlineSoftmax> match_row_softmax(const Program& program, AxisId key_axis) {
  return match_softmax(program, without_nan_guard(program, program.stores.front().value, key_axis), key_axis);
}

Obstacle obstacle_to_two_gemms(const RowChain& chain, const std::vector<Step>& steps, const Dataflow& flow) {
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
  return {};
}

bool keeps_key_order(const RowChain& chain, const std::vector<Step>& steps, const Dataflow& flow) {
  const Step& first = steps[chain.links[0].step];
  const Step& middle = steps[chain.links[1].step];
  const Step& last = steps[chain.links[2].step];
  const AxisList keys = axes_besides(middle.program, chain.links[1].row_axes);
  const Size length = chain.links[0].row_length;
  return chain.links[1].row_length.is(length) &&
         walks_rows(first, result_of(first), first.program.gemm.columns, length, flow) &&
         walks_rows(middle, result_of(first), keys, length, flow) &&
         walks_rows(middle, result_of(middle), keys, length, flow) &&
         walks_rows(last, result_of(middle), last.program.gemm.k, length, flow);
}

/// Whether `id` is the step's only load of `tensor`.
bool is_only_load(const Step& step, ValueId id, OpId tensor) {
  const auto loads = [&](const Value& value) {
    return value.kind == ValueKind::Load && step.buffers[value.slot] == tensor;
  };
  return loads(step.program.values[id]) && std::ranges::count_if(step.program.values, loads) == 1;
}

/// Whether a GEMM has no reduction or scan beside its own sum.
bool has_elementwise_nests(const Program& program) {
  return std::ranges::count_if(program.values, &Value::accumulates) == 1;
}

bool has_vectorized_loop(const Program& program, const Block& nest, AxisId axis) {
  return std::ranges::any_of(nest, [&](const Statement& statement) {
    if (statement.kind != Statement::Kind::Loop) return false;
    const Loop& loop = program.loops[statement.id];
    return loop.axis == axis ? loop.vectorized : has_vectorized_loop(program, loop.body, axis);
  });
}

/// As `Stage::mask_axes`. A key is never left out if its score would be checked as an index.
AxisSet mask_axes_of(const Program& program) {
  std::vector<bool> follows_sums(program.values.size());
  follows_sums[program.gemm.value] = true;
  AxisSet axes;
  for (ValueId id = program.gemm.value + 1; id < std::ssize(program.values); ++id) {
    const Value& value = program.values[id];
    AxisSet others;
    Value::for_each_input(value, [&](ValueId input) {
      follows_sums[id] = follows_sums[id] || follows_sums[input];
      if (!follows_sums[input]) others |= program.values[input].varies;
    });
    if (!follows_sums[id]) continue;
    if (value.kind != ValueKind::Apply) return {};
    axes |= others;
  }
  return axes.has(program.gemm.columns.front()) ? axes : AxisSet();
}

}  // namespace

Obstacle obstacle_to_attention(const RowChain& chain, const std::vector<Step>& steps, const Dataflow& flow,
                               const Target& target) {
  if (const Obstacle obstacle = obstacle_to_two_gemms(chain, steps, flow)) return obstacle;
  const Step& first = steps[chain.links[0].step];
  const Step& middle = steps[chain.links[1].step];
  const Step& last = steps[chain.links[2].step];
  if (points_of(first, first.program.gemm.k, flow) > target.limits.attention_head ||
      points_of(last, last.program.gemm.columns, flow) > target.limits.attention_head) {
    return "the heads are too wide for the registers";
  }

  const auto reductions = std::ranges::count_if(middle.program.values, &Value::is_reduction);
  if (!middle.program.serial.empty()) return "the row program has a scan";
  if (reductions == 0) return "the row program has no reduction";
  if (reductions > kMostOnlineReductions)
    return "the row program has too many reductions, each of which would compute the scores again";
  if (!keeps_key_order(chain, steps, flow)) return "the three steps do not go through the keys in one order";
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

bool is_attention_by_rows(const RowChain& chain, const std::vector<Step>& steps, const Dataflow& flow) {
  if (obstacle_to_two_gemms(chain, steps, flow) || !keeps_key_order(chain, steps, flow)) return false;
  const Step& first = steps[chain.links[0].step];
  const Step& middle = steps[chain.links[1].step];
  const Step& last = steps[chain.links[2].step];
  const Program& scores = first.program;
  // With more keys, a model's last query has the head's size compiled in, for every layer. With fewer, this
  // kernel would differ from that one, and so a few short lengths would compile after a warm-up.
  const Size head = points_of(first, scores.gemm.k, flow);
  if (head >= kSmallestSpecializedBlock &&
      points_of(first, scores.gemm.columns, flow) * head < kLeastUnpackedMatrixElements)
    return false;
  const auto softmax =
      match_row_softmax(middle.program, axes_besides(middle.program, chain.links[1].row_axes).front());
  return softmax && middle.program.serial.empty() && is_only_load(middle, softmax->score, result_of(first)) &&
         is_only_load(last, last.program.gemm.left.value, result_of(middle)) &&
         has_elementwise_nests(scores) && has_elementwise_nests(last.program) &&
         has_vectorized_loop(scores, scores.body, scores.gemm.columns.front());
}

void mark_as_attention_by_rows(Step& step) {
  Stage& middle = step.stages[1];
  middle.key_axis = axes_besides(middle.program, middle.row_axes).front();
  middle.online_softmax = match_row_softmax(middle.program, middle.key_axis);
  step.stages[0].mask_axes = mask_axes_of(step.stages[0].program);
}

}  // namespace tarry::fusion
