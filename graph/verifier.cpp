#include "graph/verifier.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "graph/dtype_traits.h"
#include "graph/fail.h"
#include "graph/immediate.h"

namespace tarry {
namespace {

/// The thing that is being checked, for the message: "value 12: its offset is an affine index".
struct Subject {
  std::string_view kind;
  std::ptrdiff_t number;

  void require(bool holds, std::string_view rule) const {
    if (!holds) internal_error(fmt::format("{} {} breaks the rule that {}", kind, number, rule));
  }
};

bool is_below(std::int64_t index, std::int64_t count) { return index >= 0 && index < count; }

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

void require_legal_op(ScalarOp op, DType dtype, const Subject& subject) {
  using enum ScalarOp;
  subject.require(!is_16_bit_float(dtype) || op == Bitcast || op == Where,
                  "16-bit floats are only cast, bitcast or selected");
  subject.require(dtype != DType::Bool || (op != Add && op != Multiply && op != Maximum && op != Minimum),
                  "arithmetic on bools is logic");
}

void verify_legal_apply(const Program& program, const Value& value, const Subject& subject) {
  if (value.op == ScalarOp::Cast) {
    const DType from = program.values[value.operands[0]].dtype;
    return subject.require((!is_16_bit_float(from) && !is_16_bit_float(value.dtype)) ||
                               from == DType::Float32 || value.dtype == DType::Float32,
                           "a 16-bit float is cast only to or from float32");
  }
  require_legal_op(value.op, value.dtype, subject);
  Value::for_each_input(
      value, [&](ValueId input) { require_legal_op(value.op, program.values[input].dtype, subject); });
}

void verify_accumulation(const Value& value, bool is_gemm, const Subject& subject) {
  const auto [dtype, block] = value.accumulation;
  require_legal_op(value.op, value.dtype, subject);
  if (value.op != ScalarOp::Add || !is_float(value.dtype) || is_gemm) {
    subject.require(dtype == value.dtype && block == 0, "only float sums in loops accumulate specially");
  } else if (value.kind == ValueKind::Scan) {
    subject.require(dtype == DType::Float64 && block == 0, "a running float sum is kept in float64");
  } else {
    subject.require(dtype == value.dtype && block > 0, "a float sum is taken in blocks");
  }
}

/// Walks a nest as a back end would, and keeps what is in scope.
class NestVerifier {
 public:
  explicit NestVerifier(const Program& program)
      : program_(program), stores_run_(program.stores.size()), loops_run_(program.loops.size()) {}

  void verify() {
    if (program_.gemm) verify_gemm();
    verify_block(program_.body, nullptr, {});
    for (int id = 0; id < std::ssize(stores_run_); ++id)
      Subject{"store", id}.require(stores_run_[id] == 1, "it has one statement");
    for (int id = 0; id < std::ssize(loops_run_); ++id)
      Subject{"loop", id}.require(loops_run_[id] == 1, "it has one statement");
  }

 private:
  struct Scope {
    AxisSet open{};
    bool is_vectorized = false;
    std::set<ValueId> computed{};
  };

  void verify_gemm() {
    const Gemm& gemm = program_.gemm;
    const Subject subject{"the GEMM at value", gemm.value};
    const Value& product = program_.values[gemm.value];
    subject.require(product.kind == ValueKind::Dot && set_of(gemm.k) == product.reduced,
                    "it is a dot over its k axes");
    subject.require((set_of(gemm.batch) | set_of(gemm.rows) | set_of(gemm.columns)) == program_.parallel &&
                        std::ssize(gemm.batch) + std::ssize(gemm.rows) + std::ssize(gemm.columns) ==
                            program_.parallel.size(),
                    "each parallel axis is one of batch, rows and columns");
    subject.require(!program_.values[gemm.left.value].varies.meets(set_of(gemm.columns)) &&
                        !program_.values[gemm.right.value].varies.meets(set_of(gemm.rows)),
                    "its left operand has no column axis, and its right one no row axis");
    subject.require(gemm.is_quantized() || !gemm.left.is_quantized(),
                    "its left operand is quantised only if its right one is");
    if (gemm.is_quantized()) {
      subject.require(product.dtype == DType::Float32 && gemm.batch.empty() &&
                          is_below(gemm.block_axes, std::ssize(gemm.k)),
                      "a quantised one is float32, with no batch and with axes through a block");
    }
    for (const GemmOperand* operand : {&gemm.left, &gemm.right}) {
      verify_operand(*operand);
      verify_block(operand->tile, nullptr, {});
    }
  }

  void verify_operand(const GemmOperand& operand) const {
    const Subject subject{"the GEMM operand at value", operand.value};
    subject.require(is_below(operand.encoded, operand.value + 1), "it has been described");
    const Value& value = program_.values[operand.value];
    const Value& encoded = program_.values[operand.encoded];
    subject.require(operand.dtype == encoded.dtype, "its dtype is that of its encoding");
    subject.require(program_.is_plain_load(operand.encoded)
                        ? operand.in_place == Location{encoded.slot, encoded.operands[0]}
                        : !operand.in_place,
                    "it is in place just where its encoding is a plain load");
    switch (operand.encoding) {
      case GemmOperand::Encoding::Plain:
        return subject.require(operand.encoded == operand.value, "a plain one is its own encoding");
      case GemmOperand::Encoding::Widened:
        return subject.require(is_16_bit_float(operand.dtype) && value.op == ScalarOp::Cast &&
                                   value.operands[0] == operand.encoded,
                               "a widened one is a cast of a 16-bit float");
      case GemmOperand::Encoding::Quantized: break;
    }
    subject.require(operand.format != nullptr && operand.in_place && size_of(operand.dtype) == 1,
                    "a quantised one has a format, and bytes in place");
    const auto changes_scale = [&](AxisId axis) {
      return program_.values[operand.scales.offset].varies.has(axis);
    };
    subject.require(is_below(operand.scales.buffer, std::ssize(program_.buffers)) &&
                        is_float(program_.buffers[operand.scales.buffer]) &&
                        is_below(operand.scales.offset, operand.value) &&
                        program_.is_plain(operand.scales.offset) &&
                        std::ranges::none_of(program_.gemm.axes_in_block(), changes_scale),
                    "a quantised one has one float scale in place for each block");
  }

  void verify_block(const Block& block, const Loop* loop, Scope scope) {
    for (const auto& [kind, id, over] : block) {
      switch (kind) {
        case Statement::Kind::Compute: verify_compute(id, loop, scope); break;
        case Statement::Kind::Loop: verify_loop(id, scope); break;
        case Statement::Kind::Store: {
          const Store& store = program_.stores[id];
          ++stores_run_[id];
          Subject{"store", id}.require(scope.open == store.axes,
                                       "it is inside the loops over its axes, and no others");
          Subject{"store", id}.require(
              scope.computed.contains(store.offset) && scope.computed.contains(store.value),
              "its offset and its value are computed before it");
          break;
        }
        case Statement::Kind::PutScratch: in_scratch_[id] = over; [[fallthrough]];
        case Statement::Kind::PutTile:
          Subject{"value", id}.require(scope.computed.contains(id), "it is computed before it is put aside");
          break;
        case Statement::Kind::GetScratch:
          Subject{"value", id}.require(
              in_scratch_.contains(id) && in_scratch_[id] == over && over.within(scope.open),
              "it was put in scratch, over the same axes, before it is got");
          scope.computed.insert(id);
          break;
        case Statement::Kind::GetTile:
          Subject{"value", id}.require(id == program_.gemm.value, "only the GEMM comes from a tile");
          scope.computed.insert(id);
          break;
      }
    }
    if (loop != nullptr) verify_accumulators(*loop, scope);
  }

  void verify_compute(ValueId id, const Loop* loop, Scope& scope) const {
    const Subject subject{"value", id};
    const Value& value = program_.values[id];
    subject.require(!value.is_reduction(), "a reduction is computed by its loop");
    subject.require(value.varies.within(scope.open), "it is inside the loops that it varies with");
    subject.require(
        value.kind != ValueKind::Scan || (loop != nullptr && std::ranges::count(loop->accumulators, id) > 0),
        "a scan is an accumulator of its loop");
    require_inputs(id, scope);
    scope.computed.insert(id);
  }

  void require_inputs(ValueId id, const Scope& scope) const {
    Value::for_each_input(program_.values[id], [&](ValueId input) {
      Subject{"value", id}.require(scope.computed.contains(input), "its inputs are computed before it");
    });
  }

  void verify_loop(int id, Scope& outer) {
    const Subject subject{"loop", id};
    const Loop& loop = program_.loops[id];
    subject.require(++loops_run_[id] == 1, "it has one statement");
    subject.require(is_below(loop.axis, std::ssize(program_.axes)) && !outer.open.has(loop.axis),
                    "no loop round it has its axis");
    const AxisId partial = program_.axes[loop.axis].partial;
    subject.require(partial == kNoAxis || outer.open.has(partial),
                    "a split axis is inside the loop over its parts");
    subject.require(!loop.vectorized || !outer.is_vectorized, "vector loops do not nest");
    subject.require(
        loop.tiling == Loop::Tiling::None || (loop.vectorized && program_.parallel.has(loop.axis) &&
                                              only_inner_loop(program_, loop) != nullptr),
        "a tiled loop is a parallel vector loop round one other");
    for (const ValueId load : loop.transposed)
      subject.require(
          program_.values[load].kind == ValueKind::Load &&
              program_.stride(program_.values[load].operands[0], loop.axis) == Program::Stride::Unit,
          "it transposes only loads that are contiguous along it");
    verify_block(
        loop.body, &loop,
        {outer.open | AxisSet::of(loop.axis), outer.is_vectorized || loop.vectorized, outer.computed});
    for (const ValueId accumulator : loop.accumulators) {
      const Value& value = program_.values[accumulator];
      if (value.is_reduction() && !value.reduced.meets(outer.open)) outer.computed.insert(accumulator);
    }
  }

  /// A reduction takes in its term at the end of the innermost loop that accumulates it.
  void verify_accumulators(const Loop& loop, const Scope& scope) const {
    for (const ValueId id : loop.accumulators) {
      const Value& value = program_.values[id];
      Subject{"value", id}.require(value.reduced.has(loop.axis), "only loops over its axes accumulate it");
      if (!value.is_reduction() || inner_loop_accumulating(program_, loop, id) != nullptr) continue;
      Subject{"value", id}.require((value.reduced | value.varies).within(scope.open),
                                   "it takes in a term for each point of its axes");
      require_inputs(id, scope);
    }
  }

  const Program& program_;
  std::vector<int> stores_run_;
  std::vector<int> loops_run_;
  std::map<ValueId, AxisSet> in_scratch_;
};

void verify_program(const Program& program, const Target& target) {
  verify_values(program);
  verify_numerics(program);
  verify_loops(program);
  for (int id = 0; const Loop& loop : program.loops) {
    const Subject subject{"loop", id++};
    subject.require(loop.tiling == Loop::Tiling::None || target.can.loop_tiling, "the target can tile loops");
    subject.require(!loop.vectorized || !program.serial.has(loop.axis) || target.can.vector_scans ||
                        target.can.team_scans,
                    "the target can vectorise steps that run in order");
  }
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
  subject.require((stage.key_axis != kNoAxis) == (step.kind == StepKind::Attention && number == 1),
                  "the middle stage of attention, and no other, has a key axis");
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

void verify_values(const Program& program) {
  for (AxisId id = 0; const Axis& axis : program.axes) {
    const Subject subject{"axis", id};
    subject.require(
        is_below(axis.extent, std::ssize(program.values)) && is_launch_integer(program.values[axis.extent]),
        "its extent is a literal or a size");
    subject.require(axis.partial == kNoAxis || program.parallel.has(axis.partial),
                    "the parts of a split axis are parallel");
    subject.require(!(program.parallel & program.serial).has(id++), "it is not both parallel and in order");
  }
  for (ValueId id = 0; id < std::ssize(program.values); ++id) {
    verify_inputs(program, id);
    verify_types(program, id);
  }
  for (int id = 0; id < std::ssize(program.stores); ++id) verify_store(program, id);
}

void verify_numerics(const Program& program) {
  for (ValueId id = 0; id < std::ssize(program.values); ++id) {
    const Value& value = program.values[id];
    if (value.kind == ValueKind::Apply) verify_legal_apply(program, value, {"value", id});
    if (value.accumulates()) verify_accumulation(value, id == program.gemm.value, {"value", id});
  }
  for (int id = 0; const Store& store : program.stores) {
    const Subject subject{"store", id++};
    if (store.combine != kAssign) require_legal_op(store.combine, program.buffers[store.buffer], subject);
  }
}

void verify_loops(const Program& program) { NestVerifier(program).verify(); }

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
  if (step.kind == StepKind::Attention) verify_attention(step);
}

void verify_memory(const Plan& plan, const Graph& graph) {
  std::set<OpId> live;
  for (OpId id = 0; id < std::ssize(graph.ops); ++id) {
    if (graph.ops[id].kind == OpKind::Input) live.insert(id);
  }
  const auto is_the_users = [&](OpId buffer) {
    if (buffer >= std::ssize(graph.ops)) return false;
    const GraphOp& op = graph.ops[buffer];
    return op.kind == OpKind::Input ? !op.donated : op.output;
  };
  for (int number = 0; const Step& step : plan.steps) {
    const Subject subject{"step", number++};
    for (const Allocation& allocation : step.allocations) {
      subject.require(allocation.source == kNoOp || live.contains(allocation.source),
                      "the buffer that it copies or reuses is there");
      subject.require(
          allocation.kind != Allocation::Kind::Reuse ||
              (std::ranges::count(step.releases, allocation.source) > 0 && !is_the_users(allocation.source)),
          "it overwrites only what nothing reads again");
      subject.require(step.kind != StepKind::Extern || allocation.kind == Allocation::Kind::Fresh,
                      "a call's results have memory of their own");
      subject.require(live.insert(allocation.op).second, "no other step writes its results");
    }
    for (const OpId buffer : step.buffers) subject.require(live.contains(buffer), "its buffers are there");
    for (const OpId buffer : step.releases)
      subject.require(live.erase(buffer) == 1, "it releases only what is there");
  }
  for (OpId id = 0; id < std::ssize(graph.ops); ++id)
    Subject{"op", id}.require(!graph.ops[id].output || live.contains(id), "an output is there at the end");
}

}  // namespace tarry
