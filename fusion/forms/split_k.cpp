#include "fusion/forms/split_k.h"

#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

std::int64_t results_per_task(bool reduces_columns, const Target& target) {
  return reduces_columns ? target.costs.lanes_per_task : 1;
}

/// Whether an operand has an element in memory for each of `work`, and is not broadcast from fewer.
bool is_whole(OpId id, Size work, const Dataflow& flow) {
  for (int depth = 0; depth < kBroadcastSearchDepth && flow[id].kind == OpKind::Map; ++depth)
    id = flow.main_operand(flow[id]);
  return flow.elements(flow[id]).is(work);
}

}  // namespace

bool reduces_columns(const FlowOp& reduction, const Dataflow& flow, const std::vector<OpForm>& forms) {
  const int inner_dim = forms[flow.main_operand(reduction)].inner_dim;
  return inner_dim >= 0 && !reduction.dims.has(inner_dim);
}

bool is_enough_tasks(Size results, Size work, bool reduces_columns, const Target& target) {
  const std::int64_t together = results_per_task(reduces_columns, target);
  if (target.costs.least_task_work == 0) return results >= target.costs.parallel_tasks * together;
  // With twice as many tasks, each would have too little.
  return results >= min(work / (2 * target.costs.least_task_work), target.costs.parallel_tasks) * together;
}

void split_k_if_narrow(OpId id, Dataflow& flow, std::vector<OpForm>& forms, const Target& target) {
  const FlowOp& op = flow[id];
  const std::vector<Size> domain = flow.domain(op);
  const Size work = flow.sizes().product(domain);
  if (work <= target.costs.serial_work) return;
  const Size results = flow.elements(op);
  const bool columns = reduces_columns(op, flow, forms);
  // Parts can each be read row after row, where whole columns would be read in narrow strips.
  const bool is_memory_bound =
      columns && domain[forms[flow.main_operand(op)].inner_dim] > kWidestColumnStrip &&
      work >= target.costs.memory_bound_work && work / results >= kLeastMemoryBoundRows &&
      is_whole(flow.main_operand(op), work, flow);
  if (!is_memory_bound && is_enough_tasks(results, work, columns, target)) return;

  // The outermost dimension that is long enough keeps each part in one stretch of memory.
  const std::int64_t parts = (is_memory_bound ? 1 : 2) * target.costs.parallel_tasks;
  int chosen = -1;
  for (const int dim : op.dims) {
    if (!domain[dim].is(1) && (chosen < 0 || (domain[chosen] < parts && domain[chosen] < domain[dim])))
      chosen = dim;
  }
  if (chosen < 0) return;
  Size shares = min(domain[chosen], parts);
  if (target.costs.least_task_work > 0) {
    const Size tasks = (results - 1) / results_per_task(columns, target) + 1;
    shares = min(shares, work / target.costs.least_task_work / tasks + 1);
  }
  flow.split(id, chosen, shares);
  forms[id].factors[chosen].clear();
  OpForm partial = forms[id];
  partial.is_reordered = false;
  partial.inner_dim = flow[flow.size() - 1].last_moving_dim();
  forms.push_back(std::move(partial));
  for (const int dim : flow[flow.size() - 1].dims) forms[id].factors[dim].clear();
}

}  // namespace tarry::fusion
