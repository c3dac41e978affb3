#include "fusion/steps/memory_plan.h"

#include <algorithm>

#include "fusion/lowering/value_builder.h"

namespace tarry::fusion {
namespace {

std::vector<OpId> results_of(const Step& step) {
  if (step.kind == StepKind::Extern) return step.ops;
  if (!step.is_one_program()) return {step.buffers.back()};
  std::vector<OpId> results;
  for (const Store& store : step.program.stores) {
    const OpId op = step.buffers[store.buffer];
    if (std::ranges::find(results, op) == results.end()) results.push_back(op);
  }
  return results;
}

/// Whether `result` can be written over `source`: each element is read only at the offset where it is then
/// written, and never afterwards. True of `y = x + 1`, and false of `y = flip(x) + 1`.
bool can_overwrite(const Step& step, OpId source, OpId result) {
  const Program& program = step.program;
  const auto writes_result = [&](const Store& store) { return step.buffers[store.buffer] == result; };
  if (std::ranges::count_if(program.stores, writes_result) != 1) return false;
  const Store& write = *std::ranges::find_if(program.stores, writes_result);
  // A store comes last in its loop, but a sibling loop for another store could run later and read `source`
  // again.
  const auto is_nested = [&](const Store& other) {
    return other.axes.within(write.axes) || write.axes.within(other.axes);
  };
  const auto reads_elsewhere = [&](const Value& value) {
    return value.kind == ValueKind::Load && step.buffers[value.slot] == source &&
           value.operands[0] != write.offset;
  };
  // With no rows or no columns, a GEMM's prologue can load at the result's offset, and may do so after the
  // write.
  const bool prologue_may_read = program.gemm && (program.gemm.rows.empty() || program.gemm.columns.empty());
  return write.combine == kAssign && program.serial.empty() && !prologue_may_read &&
         std::ranges::all_of(program.stores, is_nested) &&
         std::ranges::none_of(program.values, reads_elsewhere);
}

class MemoryPlanner {
 public:
  MemoryPlanner(std::vector<Step>& steps, const Dataflow& flow, const std::vector<OpForm>& forms)
      : steps_(steps), flow_(flow), forms_(forms), last_step_(flow.size(), -1) {
    for (int index = 0; index < std::ssize(steps); ++index) {
      for (const OpId op : touched_by(steps[index])) last_step_[op] = index;
    }
  }

  void plan(int index) {
    Step& step = steps_[index];
    const std::vector<OpId> results = results_of(step);
    for (const OpId op : touched_by(step)) {
      const bool is_repeat = std::ranges::count(step.releases, op) > 0;  // As in `call(x, x)`.
      if (last_step_[op] == index && !flow_[op].output && !is_repeat) step.releases.push_back(op);
    }
    std::vector<OpId> reusable = step.releases;
    std::erase_if(reusable, [&](OpId op) {
      return std::ranges::count(results, op) > 0 || (flow_[op].kind == OpKind::Input && !flow_[op].donated);
    });
    for (const OpId result : results) {
      step.allocations.push_back(allocate(step, result, reusable));
      if (forms_[result].is_reordered) step.allocations.back().last_dim = forms_[result].inner_dim;
      std::erase(reusable, step.allocations.back().source);
    }
    step.bytes_moved = bytes_moved(step).id();
  }

 private:
  /// A step's buffers, and the base of its in-place write if it has one.
  std::vector<OpId> touched_by(const Step& step) const {
    std::vector<OpId> ops = step.buffers;
    const OpId first = results_of(step).front();
    if (forms_[first].form != Form::InPlace) return ops;
    const OpId base = flow_[first].operands[0];
    if (std::ranges::count(ops, base) == 0) ops.push_back(base);
    return ops;
  }

  Allocation allocate(const Step& step, OpId result, const std::vector<OpId>& reusable) const {
    const FlowOp& op = flow_[result];
    const Size bytes = flow_.bytes(op);
    if (forms_[result].form == Form::InPlace) {
      const OpId base = op.operands[0];
      const bool is_free = std::ranges::count(reusable, base) > 0 &&
                           (std::ranges::count(step.buffers, base) == 0 || can_overwrite(step, base, result));
      return {is_free ? Allocation::Kind::Reuse : Allocation::Kind::Copy, result, bytes.id(), base};
    }
    for (const OpId source : reusable) {
      const bool fits =
          size_of(flow_[source].dtype) == size_of(op.dtype) && flow_.bytes(flow_[source]).is(bytes);
      if (fits && std::ranges::count(step.buffers, source) > 0 && can_overwrite(step, source, result)) {
        return {Allocation::Kind::Reuse, result, bytes.id(), source};
      }
    }
    return {Allocation::Kind::Fresh, result, bytes.id()};
  }

  /// An estimate for reports. A buffer counts whole, or for as many elements as the step accesses if that is
  /// fewer.
  Size bytes_moved(const Step& step) const {
    const Program& program = step.program;
    SizeTable& sizes = flow_.sizes();
    std::vector<Size> accesses(step.buffers.size(), sizes.constant(0));
    const auto add_access = [&](int slot, ValueId offset) {
      Size steps = sizes.constant(1);
      for (const AxisId axis : program.values[offset].varies) {
        steps = steps * size_in(step, program.axes[axis].extent, sizes);
      }
      accesses[slot] = accesses[slot] + steps;
    };
    for (const Value& value : program.values) {
      if (value.kind == ValueKind::Load) add_access(value.slot, value.operands[0]);
    }
    for (const Store& store : program.stores) add_access(store.buffer, store.offset);

    Size bytes = sizes.constant(0);
    for (std::size_t slot = 0; slot < accesses.size(); ++slot) {
      const FlowOp& op = flow_[step.buffers[slot]];
      const Size whole = flow_.elements(op);
      bytes = bytes + (step.is_one_program() ? min(accesses[slot], whole) : whole) * size_of(op.dtype);
    }
    return bytes;
  }

  std::vector<Step>& steps_;
  const Dataflow& flow_;
  const std::vector<OpForm>& forms_;
  std::vector<int> last_step_;
};

void mark_temporaries(std::vector<Step>& steps, const Dataflow& flow) {
  std::vector<bool> is_taken_over(flow.size());
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    for (Allocation& allocation : step->allocations) {
      allocation.is_temporary = !flow[allocation.op].output && !is_taken_over[allocation.op];
      if (allocation.kind == Allocation::Kind::Reuse)
        is_taken_over[allocation.source] = !allocation.is_temporary;
    }
  }
}

}  // namespace

void plan_memory(std::vector<Step>& steps, const Dataflow& flow, const std::vector<OpForm>& forms) {
  MemoryPlanner planner(steps, flow, forms);
  for (int index = 0; index < std::ssize(steps); ++index) planner.plan(index);
  mark_temporaries(steps, flow);
}

}  // namespace tarry::fusion
