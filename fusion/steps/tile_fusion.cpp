#include "fusion/steps/tile_fusion.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "fusion/lowering/value_builder.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

using AxisList = std::vector<AxisId>;

struct Link {
  int step;
  AxisList row_axes;
  Size row_length{};  ///< Of its result, if that is passed on.
};

class TileFuser {
 public:
  TileFuser(Plan& plan, const Dataflow& flow, const std::vector<OpForm>& forms, const Target& target)
      : plan_(plan), steps_(plan.steps), flow_(flow), forms_(forms), target_(target), readers_(flow.size()) {
    for (int index = 0; index < std::ssize(steps_); ++index) {
      const Step& step = steps_[index];
      for (int slot = 0; slot < std::ssize(step.buffers); ++slot) {
        const OpId op = step.buffers[slot];
        if (std::ranges::count(step.program.stores, slot, &Store::buffer) == 0) {
          readers_[op].push_back(index);
        } else if (forms[op].form == Form::InPlace) {
          readers_[flow[op].operands[0]].push_back(index);
        }
      }
    }
  }

  void run() {
    std::vector<bool> absorbed(steps_.size());
    for (int index = 0; index < std::ssize(steps_); ++index) {
      if (absorbed[index] || !steps_[index].program.gemm) continue;
      std::vector<Link> chain{{index, gemm_rows(steps_[index])}};
      if (!can_be_stage(steps_[index]) || !fills_device(steps_[index], chain.front().row_axes)) continue;
      while (const std::optional<Link> next = follow(chain.back())) {
        if (absorbed[next->step] || has_enough_terms(chain, *next)) break;
        chain.push_back(*next);
      }
      if (target_.can.tile_fusion == Target::TileFusion::Attention)
        chain.resize(starts_with_key_pass(chain) ? 3 : 1);
      if (chain.size() == 1) continue;
      for (const Link& link : chain) absorbed[link.step] = true;
      join(chain);
    }
    std::erase_if(steps_, [](const Step& step) { return step.buffers.empty(); });
    std::erase_if(plan_.boundaries,
                  [&](const Boundary& boundary) { return std::ranges::count(passed_, boundary.op) > 0; });
  }

 private:
  static AxisList gemm_rows(const Step& step) {
    AxisList axes = step.program.gemm.batch;
    axes.insert(axes.end(), step.program.gemm.rows.begin(), step.program.gemm.rows.end());
    return axes;
  }

  static OpId result_of(const Step& step) { return step.buffers[step.program.stores.front().buffer]; }

  Size extent(const Step& step, AxisId axis) const {
    return size_in(step, step.program.axes[axis].extent, flow_.sizes());
  }

  Size points(const Step& step, const AxisList& axes) const {
    Size count = flow_.sizes().constant(1);
    for (const AxisId axis : axes) count = count * extent(step, axis);
    return count;
  }

  bool can_be_stage(const Step& step) const {
    if (!step.is_one_program() || step.program.stores.size() != 1) return false;
    if (forms_[result_of(step)].form == Form::InPlace || flow_[result_of(step)].split_dim >= 0) return false;
    if (std::ranges::any_of(step.ops, [&](OpId op) { return forms_[op].is_quantized; })) return false;
    // The right operand is read again for every few rows, which pays only if it is the smaller matrix.
    const Gemm& gemm = step.program.gemm;
    return !gemm || (!gemm.rows.empty() &&
                     min(points(step, gemm.columns), points(step, gemm.k)) * 2 <= points(step, gemm.rows));
  }

  bool has_enough_terms(const std::vector<Link>& chain, const Link& next) const {
    const FlowOp& total = flow_[result_of(steps_[chain.back().step])];
    return total.accumulates && flow_[result_of(steps_[next.step])].accumulates &&
           (chain.size() >= kMostAccumulatingStages || flow_.bytes(total) < kLeastTileFusedTotalBytes);
  }

  bool fills_device(const Step& step, const AxisList& row_axes) const {
    const Gemm& gemm = step.program.gemm;
    return points(step, row_axes) >= kLeastTileFusedRowsPerTask * target_.costs.parallel_tasks &&
           points(step, gemm.k) < points(step, gemm.columns) && points(step, gemm.k) <= kLongestTileFusedK;
  }

  /// The axes that take `offset` from row to row of a dense tensor, through all of them, outermost first.
  /// The rest of an access that is in range must then stay inside its row.
  std::optional<AxisList> row_axes_of(const Step& step, ValueId offset, OpId tensor, Size row_length) const {
    const Program& program = step.program;
    AxisList axes;
    for (Size span = row_length; !span.is(flow_.elements(flow_[tensor]));
         span = span * extent(step, axes.front())) {
      const auto steps_by_span = [&](AxisId axis) {
        const Program::Stride stride = program.stride(offset, axis);
        return stride != Program::Stride::None && stride != Program::Stride::Irregular &&
               size_in(step, program.factor(offset, axis), flow_.sizes()).is(span);
      };
      AxisSet found;
      for (const AxisId axis : program.parallel) {
        if (steps_by_span(axis)) found.add(axis);
      }
      if (found.size() != 1) return std::nullopt;
      axes.insert(axes.begin(), found.first());
    }
    return axes;
  }

  /// Has a product count its batch and its rows as `axes` do, if it can.
  static bool take_rows_in_order(Program& program, const AxisList& axes) {
    Gemm& gemm = program.gemm;
    if (axes.size() != gemm.batch.size() + gemm.rows.size()) return false;
    const AxisList batch(axes.begin(), axes.begin() + std::ssize(gemm.batch));
    const AxisList rows(axes.begin() + std::ssize(gemm.batch), axes.end());
    // A tile is contiguous along its last axis, so one that is vectorised must stay there.
    const auto is_vectorized = [&](const Loop& loop) {
      return loop.vectorized && loop.axis == gemm.rows.back();
    };
    if (!std::ranges::is_permutation(batch, gemm.batch) || !std::ranges::is_permutation(rows, gemm.rows) ||
        (rows.back() != gemm.rows.back() && std::ranges::any_of(program.loops, is_vectorized))) {
      return false;
    }
    gemm.batch = batch;
    gemm.rows = rows;
    return true;
  }

  /// The step that alone reads the link's result, if each of its rows needs only the same row of that.
  std::optional<Link> follow(Link& link) {
    const Step& writer = steps_[link.step];
    const OpId tensor = result_of(writer);
    if (flow_[tensor].output || readers_[tensor].size() != 1 ||
        !can_be_stage(steps_[readers_[tensor].front()]))
      return {};
    const std::optional<Size> length = flow_.elements(flow_[tensor]).over(points(writer, link.row_axes));
    if (!length ||
        row_axes_of(writer, writer.program.stores.front().offset, tensor, *length) != link.row_axes)
      return {};

    Step& reader = steps_[readers_[tensor].front()];
    std::optional<AxisList> axes;
    for (const Value& value : reader.program.values) {
      if (value.kind != ValueKind::Load || reader.buffers[value.slot] != tensor) continue;
      const auto read_along = row_axes_of(reader, value.operands[0], tensor, *length);
      if (!read_along || value.operands[1] != kNoValue || (axes && axes != read_along)) return {};
      axes = read_along;
    }
    if (axes && reader.program.gemm && !take_rows_in_order(reader.program, *axes)) return {};
    link.row_length = *length;
    return axes ? std::optional(Link{readers_[tensor].front(), *axes}) : std::nullopt;
  }

  /// Whether the first three steps can go through the first one's result together, a tile at a time.
  bool starts_with_key_pass(const std::vector<Link>& chain) const {
    if (chain.size() < 3) return false;
    const Step& first = steps_[chain[0].step];
    const Step& middle = steps_[chain[1].step];
    const Step& last = steps_[chain[2].step];
    const auto is_float32_gemm = [](const Step& step) {
      return step.program.gemm && step.program.values[step.program.gemm.value].dtype == DType::Float32;
    };
    const std::int64_t widest = target_.limits.attention_head;
    if (!is_float32_gemm(first) || !is_float32_gemm(last) || middle.program.gemm) return false;
    if (!points(first, first.program.gemm.rows).is(points(last, last.program.gemm.rows)) ||
        points(first, first.program.gemm.k) > widest || points(last, last.program.gemm.columns) > widest) {
      return false;
    }

    // Each fold takes a sweep of its own, which computes the first product again.
    const auto reduced = std::ranges::count_if(middle.program.values, &Value::is_reduction);
    if (reduced == 0 || reduced > kMostOnlineReductions || !middle.program.serial.empty()) return false;
    AxisList along;
    for (AxisId axis = 0; axis < std::ssize(middle.program.axes); ++axis) {
      if (std::ranges::count(chain[1].row_axes, axis) == 0) along.push_back(axis);
    }
    const Size length = chain[0].row_length;
    return walks_rows(first, result_of(first), first.program.gemm.columns, length) &&
           walks_rows(middle, result_of(first), along, length) &&
           walks_rows(middle, result_of(middle), along, length) && chain[1].row_length.is(length) &&
           walks_rows(last, result_of(middle), last.program.gemm.k, length);
  }

  /// Whether `axes` are one, which takes each of the step's accesses to the tensor along a whole row in
  /// order.
  bool walks_rows(const Step& step, OpId tensor, const AxisList& axes, Size length) const {
    if (axes.size() != 1 || !extent(step, axes.front()).is(length)) return false;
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

  /// The joined step takes the place of the last, by when all their inputs are there.
  void join(const std::vector<Link>& chain) {
    std::vector<OpId> passed;
    for (const Link& link : chain) passed.push_back(result_of(steps_[link.step]));
    const OpId result = passed.back();
    passed.pop_back();

    Step joined;
    const auto append = [](auto& all, const auto& more) { all.insert(all.end(), more.begin(), more.end()); };
    for (const Link& link : chain) {
      const Step& step = steps_[link.step];
      std::ranges::copy_if(step.buffers, std::back_inserter(joined.buffers), [&](OpId op) {
        return op != result && std::ranges::count(passed, op) + std::ranges::count(joined.buffers, op) == 0;
      });
      append(joined.sizes, step.sizes);
      if (&link != &chain.back())
        joined.sizes.push_back((link.row_length * size_of(flow_[result_of(step)].dtype)).id());
      append(joined.constants, step.constants);
      append(joined.faults, step.faults);
      append(joined.ops, step.ops);
    }
    joined.buffers.push_back(result);
    std::ranges::sort(joined.ops);
    joined.ops.erase(std::ranges::unique(joined.ops).begin(), joined.ops.end());
    for (const OpId op : joined.buffers) joined.program.buffers.push_back(flow_[op].dtype);
    joined.program.size_count = static_cast<int>(joined.sizes.size());
    joined.program.constant_count = static_cast<int>(joined.constants.size());
    joined.program.fault_count = static_cast<int>(joined.faults.size());

    joined.kind =
        target_.can.tile_fusion == Target::TileFusion::Attention ? StepKind::Attention : StepKind::TileFused;
    add_stages(chain, joined);
    steps_[chain.back().step] = std::move(joined);
    append(passed_, passed);
  }

  void add_stages(const std::vector<Link>& chain, Step& joined) {
    int size = static_cast<int>(joined.buffers.size());
    int constant = size + joined.program.size_count;
    int fault = 0;
    for (const Link& link : chain) {
      Step step = std::exchange(steps_[link.step], {});
      const OpId written = result_of(step);
      Stage stage{.program = std::move(step.program), .row_axes = link.row_axes, .first_fault = fault};
      for (const OpId op : step.buffers) {
        const auto slot = std::ranges::find(joined.buffers, op) - joined.buffers.begin();
        const int passed = op == written ? Stage::kToNext : Stage::kFromPrevious;
        stage.arguments.push_back(slot < std::ssize(joined.buffers) ? static_cast<int>(slot) : passed);
      }
      for (int count = 0; count < stage.program.size_count; ++count) stage.arguments.push_back(size++);
      for (int count = 0; count < stage.program.constant_count; ++count)
        stage.arguments.push_back(constant++);
      if (&link != &chain.back()) stage.row_bytes = size++;
      fault += stage.program.fault_count;
      for (const Refusal& refusal : step.refusals) joined.refuse(refusal);
      joined.stages.push_back(std::move(stage));
    }
  }

  Plan& plan_;
  std::vector<Step>& steps_;
  const Dataflow& flow_;
  const std::vector<OpForm>& forms_;
  const Target& target_;
  std::vector<std::vector<int>> readers_;
  std::vector<OpId> passed_;
};

}  // namespace

void fuse_tiles(Plan& plan, const Dataflow& flow, const std::vector<OpForm>& forms, const Target& target) {
  TileFuser(plan, flow, forms, target).run();
}

}  // namespace tarry::fusion
