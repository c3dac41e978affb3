#include <algorithm>
#include <numeric>

#include "graph/verifier/subject.h"
#include "graph/verifier/verifier.h"

namespace tarry {
namespace {

void verify_program(const Program& program, const Target& target) {
  verify_values(program);
  verify_numerics(program);
  if (program.gemm) program.gemm.depthwise ? verify_depthwise(program) : verify_gemm(program);
  verify_loops(program);
  for (int id = 0; const Loop& loop : program.loops) {
    const Subject subject{"loop", id++};
    subject.require(loop.tiling == Loop::Tiling::None || target.can.loop_tiling, "the target can tile loops");
    subject.require(!loop.vectorized || !program.serial.has(loop.axis) || target.can.vector_scans ||
                        target.can.team_scans,
                    "the target can vectorise steps that run in order");
  }
}

bool is_attention(const Step& step) {
  return step.kind == StepKind::Attention || step.is_attention_by_rows();
}

void verify_stage(const Step& step, int number) {
  const Subject subject{"stage", number};
  const Stage& stage = step.stages[number];
  subject.require(std::ssize(stage.arguments) == stage.program.argument_count(),
                  "each of its arguments has a source");
  subject.require(std::ranges::max(stage.arguments) < step.program.argument_count(),
                  "its arguments are the step's");
  subject.require(std::ranges::count(stage.arguments, Stage::kFromPrevious) == (number > 0 ? 1 : 0),
                  "each but the first reads the one before");
  subject.require(
      std::ranges::count(stage.arguments, Stage::kToNext) == (&stage != &step.stages.back() ? 1 : 0),
      "each but the last writes for the next");
  subject.require(set_of(stage.row_axes).within(stage.program.parallel), "its rows are independent");
  subject.require(!stage.program.gemm.depthwise || number <= 1,
                  "only the first stage computes a halo for the next");
  subject.require((stage.key_axis != kNoAxis) == (is_attention(step) && number == 1),
                  "the middle stage of attention, and no other, has a key axis");
  subject.require(stage.mask_axes.empty() || (step.is_attention_by_rows() && number == 0),
                  "only the scores of attention by rows have a mask");
}

void verify_online_softmax(const Program& program, const OnlineSoftmax& softmax, const Subject& subject) {
  for (const ValueId id : {softmax.score, softmax.running_max, softmax.shift, softmax.exp, softmax.total})
    subject.require(is_below(id, std::ssize(program.values)), "its softmax's values exist");
  const auto is = [&](ValueId id, ValueKind kind, ScalarOp op, ValueId first) {
    const Value& value = program.values[id];
    return value.kind == kind && value.op == op && value.operands[0] == first;
  };
  subject.require(is(softmax.running_max, ValueKind::Reduce, ScalarOp::Maximum, softmax.score) &&
                      is(softmax.total, ValueKind::Reduce, ScalarOp::Add, softmax.exp),
                  "its softmax reduces the scores' maximum and the exponentials' sum");
  const ValueId difference = program.values[softmax.exp].operands[0];
  subject.require(is(softmax.exp, ValueKind::Apply, ScalarOp::Exp, difference) &&
                      is(difference, ValueKind::Apply, ScalarOp::Subtract, softmax.score) &&
                      program.values[difference].operands[1] == softmax.shift,
                  "its softmax's exponential is of the score less the shift");
}

void verify_attention(const Step& step) {
  const Subject subject{"stage", 1};
  subject.require(step.stages.size() == 3 && step.stages[0].program.gemm && !step.stages[1].program.gemm &&
                      step.stages[2].program.gemm,
                  "attention is a row program between two GEMMs");
  const Stage& middle = step.stages[1];
  for (const Value& value : middle.program.values) {
    subject.require(value.reduced.empty() || value.reduced == AxisSet::of(middle.key_axis),
                    "it reduces only along the keys");
  }
  if (middle.online_softmax) verify_online_softmax(middle.program, *middle.online_softmax, subject);
}

void verify_call(const Step& step, const Subject& subject) {
  const auto& [call, ranks, is_read, lookups] = step.call;
  const auto count = static_cast<std::size_t>(call->result_count);
  subject.require(step.ops.size() == count && is_read.size() == count && step.buffers.size() >= count &&
                      std::ranges::equal(step.ops, std::span(step.buffers).last(count)),
                  "its last buffers are all the results of its call");
  subject.require(ranks.size() == step.buffers.size() &&
                      std::reduce(ranks.begin(), ranks.end()) == std::ssize(step.sizes),
                  "its sizes are the shapes of its buffers");
  subject.require(
      !call->has_effect || (step.buffers.size() > count && step.program.buffers.back() == kTokenDType &&
                            step.program.buffers[step.buffers.size() - count - 1] == kTokenDType),
      "an effect takes a token and gives one");
}

}  // namespace

void verify_step(const Step& step, const Target& target) {
  const Subject subject{"the step that ends at op", step.ops.empty() ? kNoOp : step.ops.back()};
  const Program& program = step.program;
  subject.require(step.buffers.size() == program.buffers.size() &&
                      std::ssize(step.sizes) == program.size_count &&
                      std::ssize(step.constants) == program.constant_count &&
                      std::ssize(step.faults) == program.fault_count,
                  "each slot stands for something");
  subject.require((step.kind == StepKind::Gemm) == static_cast<bool>(program.gemm),
                  "it has a GEMM if that is its kind");
  subject.require(
      (step.kind == StepKind::TileFused || step.kind == StepKind::Attention) == (step.stages.size() > 1),
      "it has stages if that is its kind");
  subject.require(step.kind != StepKind::TileFused || target.can.tile_fusion == Target::TileFusion::Rows,
                  "the target fuses rows of tiles");
  subject.require(step.kind != StepKind::Attention || target.can.tile_fusion == Target::TileFusion::Attention,
                  "the target has flash attention");
  subject.require((step.kind == StepKind::Extern) == (step.call.call != nullptr),
                  "it has a call if that is its kind");
  if (step.kind == StepKind::Extern) verify_call(step, subject);
  if (step.is_one_program()) verify_program(program, target);
  for (int number = 0; number < std::ssize(step.stages); ++number) {
    verify_stage(step, number);
    verify_program(step.stages[number].program, target);
  }
  if (is_attention(step)) verify_attention(step);
}

}  // namespace tarry
