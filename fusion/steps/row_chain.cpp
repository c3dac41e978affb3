#include "fusion/steps/row_chain.h"

#include <algorithm>

#include "fusion/depthwise_tuning.h"
#include "fusion/lowering/value_builder.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

using AxisList = std::vector<AxisId>;

constexpr std::string_view kTooFewRows =
    "it or the next GEMM has too few rows in each matrix to pay for reading the right operand again";

AxisList batch_and_rows(const Gemm& gemm) {
  AxisList axes = gemm.batch;
  axes.insert(axes.end(), gemm.rows.begin(), gemm.rows.end());
  return axes;
}

/// Whether a GEMM can count its batch and then its rows in the order of `axes`.
bool can_take_rows_in_order(const Program& program, const AxisList& axes) {
  const Gemm& gemm = program.gemm;
  if (axes.size() != gemm.batch.size() + gemm.rows.size()) return false;
  const auto first_row = axes.begin() + std::ssize(gemm.batch);
  if (!std::is_permutation(axes.begin(), first_row, gemm.batch.begin()) ||
      !std::is_permutation(first_row, axes.end(), gemm.rows.begin())) {
    return false;
  }
  // A tile is contiguous along its last axis, so one that is vectorised must stay last.
  return axes.back() == gemm.rows.back() || std::ranges::none_of(program.loops, [&](const Loop& loop) {
           return loop.vectorized && loop.axis == gemm.rows.back();
         });
}

bool stores_to(const Step& step, int slot) {
  return std::ranges::count(step.program.stores, slot, &Store::buffer) > 0;
}

}  // namespace

OpId result_of(const Step& step) { return step.buffers[step.program.stores.front().buffer]; }

RowChainFinder::RowChainFinder(const std::vector<Step>& steps, const Dataflow& flow,
                               const std::vector<OpForm>& forms, const Target& target)
    : steps_(steps), flow_(flow), forms_(forms), target_(target), readers_(flow.size()) {
  for (int index = 0; index < std::ssize(steps); ++index) {
    const Step& step = steps[index];
    for (int slot = 0; slot < std::ssize(step.buffers); ++slot) {
      const OpId op = step.buffers[slot];
      if (!stores_to(step, slot)) {
        readers_[op].push_back(index);
      } else if (forms[op].form == Form::InPlace) {
        readers_[flow[op].operands[0]].push_back(index);
      }
    }
  }
}

std::vector<int> RowChainFinder::readers_of(const Step& step) const {
  std::vector<int> readers;
  for (const Store& store : step.program.stores) {
    const std::vector<int>& more = readers_[step.buffers[store.buffer]];
    readers.insert(readers.end(), more.begin(), more.end());
  }
  return readers;
}

RowChain RowChainFinder::chain_from(int first, std::size_t most_links) const {
  RowChain chain{.links = {{first, batch_and_rows(steps_[first].program.gemm)}}};
  chain.end = obstacle_to_start(chain.links.front());
  while (!chain.end && chain.links.size() < most_links) chain.end = extend(chain.links, /*must_pay=*/true);
  return chain;
}

RowChain RowChainFinder::possible_chain_from(int first, std::size_t most_links) const {
  RowChain chain{.links = {{first, batch_and_rows(steps_[first].program.gemm)}}};
  chain.end = obstacle_to_stage(steps_[first]);
  while (!chain.end && chain.links.size() < most_links) chain.end = extend(chain.links, /*must_pay=*/false);
  return chain;
}

Obstacle RowChainFinder::obstacle_to_stage(const Step& step) const {
  if (step.kind == StepKind::Extern) return "an extern call needs its whole operand in memory";
  if (step.buffers.empty() || !step.stages.empty()) return "its reader is already fused with another GEMM";
  if (step.program.stores.size() != 1) return "it or a reader stores more than one result";
  const OpId result = result_of(step);
  if (forms_[result].form == Form::InPlace) return "it or a reader writes in place";
  if (flow_[result].split_dim >= 0) return "it or a reader is a split-K partial";
  if (std::ranges::any_of(step.ops, [&](OpId op) { return forms_[op].is_quantized; }))
    return "it or a reader is a quantised GEMM";
  if (step.program.gemm && step.program.gemm.rows.empty()) return kTooFewRows;
  return {};
}

/// The right operand is read again for every few rows, which pays only if it is the smaller matrix.
Obstacle RowChainFinder::obstacle_to_rereading(const Step& step) const {
  const Gemm& gemm = step.program.gemm;
  const auto points = [&](const AxisList& axes) { return points_of(step, axes, flow_); };
  if (gemm && points(gemm.rows) < min(points(gemm.columns), points(gemm.k)) * kLeastRowsPerShortSide)
    return kTooFewRows;
  return {};
}

Obstacle RowChainFinder::obstacle_to_any_gain(const Link& first) const {
  const Step& step = steps_[first.step];
  if (points_of(step, first.row_axes, flow_) < kLeastTileFusedRowsPerTask * target_.costs.parallel_tasks)
    return "it has too few rows to keep the device busy";
  if (points_of(step, step.program.gemm.k, flow_) > kLongestTileFusedK)
    return "K is so long that storing its result costs little beside computing it";
  return {};
}

Obstacle RowChainFinder::obstacle_to_start(const Link& first) const {
  const Step& step = steps_[first.step];
  if (const Obstacle obstacle = obstacle_to_stage(step)) return obstacle;
  if (const Obstacle obstacle = obstacle_to_rereading(step)) return obstacle;
  if (points_of(step, step.program.gemm.k, flow_) >= points_of(step, step.program.gemm.columns, flow_))
    return "its result is no larger than its left operand, so storing it costs little";
  return obstacle_to_any_gain(first);
}

Obstacle RowChainFinder::extend(std::vector<Link>& links, bool must_pay) const {
  Link& last = links.back();
  const Step& writer = steps_[last.step];
  const OpId tensor = result_of(writer);
  if (flow_[tensor].output) return "a result that would be passed on must be stored anyway";
  if (readers_[tensor].size() != 1) return "a result that would be passed on has several readers";
  const int next = readers_[tensor].front();
  const Step& reader = steps_[next];
  if (const Obstacle obstacle = obstacle_to_stage(reader)) return obstacle;
  if (const Obstacle obstacle = must_pay ? obstacle_to_rereading(reader) : Obstacle()) return obstacle;

  const std::optional<Size> length =
      flow_.elements(flow_[tensor]).over(points_of(writer, last.row_axes, flow_));
  if (!length || row_axes_of(writer, writer.program.stores.front().offset, tensor, *length) != last.row_axes)
    return "a result that would be passed on is not stored row after row";
  if (!must_pay && (writer.program.gemm.depthwise || reader.program.gemm.depthwise))
    return "it or a reader is a depthwise convolution";
  if (must_pay && starts_chain_with_halo(next))
    return "its reader is better fused with the depthwise convolution after that";
  if (reader.program.gemm.depthwise) {
    if (links.size() > 1) return "only a first stage can compute the halo that a depthwise convolution reads";
    if (const Obstacle obstacle = obstacle_to_halo(reader, tensor)) return obstacle;
  }
  const std::optional<AxisList> axes =
      reader.program.gemm.depthwise ? reader.program.gemm.rows : row_axes_of_loads(reader, tensor, *length);
  if (!axes) return "a reader does not take its operand one row at a time";
  if (reader.program.gemm && !can_take_rows_in_order(reader.program, *axes))
    return "the next GEMM's rows are not this one's";
  if (must_pay && has_enough_terms(links, reader))
    return "the running total that it adds to is small enough to stay in cache";

  last.row_length = *length;
  links.push_back({next, *axes});
  return {};
}

/// A depthwise convolution reads some rows round its own, which its kernel works out at each launch.
Obstacle RowChainFinder::obstacle_to_halo(const Step& reader, OpId image) const {
  const Program& program = reader.program;
  const auto loads_image = [&](const Value& value) {
    return value.kind == ValueKind::Load && reader.buffers[value.slot] == image;
  };
  if (reader.buffers[program.gemm.depthwise.image.buffer] != image ||
      std::ranges::count_if(program.values, loads_image) != 1)
    return "a depthwise convolution reads its result, and not only as its image";
  Size reach = flow_.sizes().constant(0);
  for (const AxisId axis : program.gemm.k) {
    const ValueId factor = program.factor(program.gemm.depthwise.image.offset, axis);
    if (factor == kNoValue) continue;
    const Size step = size_in(reader, factor, flow_.sizes());
    reach = reach - min(step, -step) * (points_of(reader, std::span(&axis, 1), flow_) - 1);
  }
  if (flow_.elements(flow_[image]) * kLongestHalo < reach * target_.costs.parallel_tasks)
    return "each thread would compute too much of the next one's rows, for the depthwise convolution after "
           "it";
  return {};
}

/// As the expansion in an inverted residual block does, which spares the largest tensor a trip through
/// memory.
bool RowChainFinder::starts_chain_with_halo(int step) const {
  const Gemm& gemm = steps_[step].program.gemm;
  const std::vector<int> readers = readers_of(steps_[step]);
  return gemm && readers.size() == 1 && steps_[readers.front()].program.gemm.depthwise &&
         !obstacle_to_start({step, batch_and_rows(gemm)});
}

/// For GEMMs that add to one running total, as in `total = total + a @ b` in a loop.
bool RowChainFinder::has_enough_terms(const std::vector<Link>& links, const Step& next) const {
  const FlowOp& total = flow_[result_of(steps_[links.back().step])];
  return total.accumulates && flow_[result_of(next)].accumulates &&
         (links.size() >= kMostAccumulatingStages || flow_.bytes(total) < kLeastTileFusedTotalBytes);
}

/// The parallel axes that take `offset` through all the rows of a dense tensor, outermost first. For
/// `b*M*N + m*N + n` and rows of N, they are b and m. The rest of an access that is in range must then stay
/// inside its row.
std::optional<AxisList> RowChainFinder::row_axes_of(const Step& step, ValueId offset, OpId tensor,
                                                    Size row_length) const {
  const Program& program = step.program;
  AxisList axes;
  for (Size span = row_length; !span.is(flow_.elements(flow_[tensor]));
       span = span * points_of(step, std::span(axes).first(1), flow_)) {
    AxisSet found;
    for (const AxisId axis : program.parallel) {
      const Program::Stride stride = program.stride(offset, axis);
      if (stride == Program::Stride::None || stride == Program::Stride::Irregular) continue;
      if (size_in(step, program.factor(offset, axis), flow_.sizes()).is(span)) found.add(axis);
    }
    if (found.size() != 1) return std::nullopt;
    axes.insert(axes.begin(), found.first());
  }
  return axes;
}

/// The row axes that all of a step's loads of the tensor agree on. None of them may have a condition.
std::optional<AxisList> RowChainFinder::row_axes_of_loads(const Step& reader, OpId tensor,
                                                          Size row_length) const {
  std::optional<AxisList> agreed;
  for (const Value& value : reader.program.values) {
    if (value.kind != ValueKind::Load || reader.buffers[value.slot] != tensor) continue;
    const std::optional<AxisList> axes = row_axes_of(reader, value.operands[0], tensor, row_length);
    if (!axes || value.operands[1] != kNoValue || (agreed && agreed != axes)) return std::nullopt;
    agreed = axes;
  }
  return agreed;
}

}  // namespace tarry::fusion
