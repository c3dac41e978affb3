#include "fusion/forms/split_k.h"

#include "fusion/forms/layouts.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

std::int64_t results_per_task(bool reduces_columns, const Target& target) {
  return reduces_columns ? target.costs.lanes_per_task : 1;
}

/// Whether an operand reads a different element from memory at each of `work` points. `a[:, None] * b` does
/// not.
bool reads_each_point(OpId id, Size work, const Dataflow& flow) {
  for (int depth = 0; depth < kBroadcastSearchDepth && flow[id].kind == OpKind::Map; ++depth)
    id = flow.main_operand(flow[id]);
  return flow.elements(flow[id]).is(work);
}

/// Whether a column reduction is so large that reading it in narrow strips of columns would waste bandwidth.
bool is_memory_bound(const FlowOp& op, const std::vector<Size>& domain, const Dataflow& flow,
                     const std::vector<OpForm>& forms, const Target& target) {
  const OpId matrix = flow.main_operand(op);
  const Size work = flow.sizes().product(domain);
  return domain[forms[matrix].inner_dim] > kWidestColumnStrip && work >= target.costs.memory_bound_work &&
         work / flow.elements(op) >= kLeastMemoryBoundRows && reads_each_point(matrix, work, flow);
}

/// The outermost reduced dimension that has room for `parts`, so that a part is contiguous in memory. Failing
/// that, the longest. -1 if all have size 1.
int dim_to_split(const FlowOp& op, const std::vector<int>& stored, const std::vector<Size>& domain,
                 std::int64_t parts) {
  int chosen = -1;
  for (const int dim : stored) {
    if (!op.dims.has(dim) || domain[dim].is(1)) continue;
    if (chosen < 0 || (domain[chosen] < parts && domain[chosen] < domain[dim])) chosen = dim;
  }
  return chosen;
}

/// Splits op `id` along `dim`, and gives both halves their forms.
void split(OpId id, int dim, Size parts, Dataflow& flow, std::vector<OpForm>& forms) {
  flow.split(id, dim, parts);
  const FlowOp& partial = flow[flow.size() - 1];
  forms[id].factors[dim].clear();
  OpForm partial_form = forms[id];
  partial_form.is_reordered = false;
  partial_form.inner_dim = partial.last_moving_dim();
  forms.push_back(std::move(partial_form));
  for (const int reduced : partial.dims) forms[id].factors[reduced].clear();
}

}  // namespace

bool reduces_columns(const FlowOp& reduction, const Dataflow& flow, const std::vector<OpForm>& forms) {
  const int inner_dim = forms[flow.main_operand(reduction)].inner_dim;
  return inner_dim >= 0 && !reduction.dims.has(inner_dim);
}

bool is_enough_tasks(Size results, Size work, bool reduces_columns, const Target& target) {
  const std::int64_t together = results_per_task(reduces_columns, target);
  if (target.costs.least_task_work == 0) return results >= target.costs.parallel_tasks * together;
  // Fewer tasks will do if twice as many would each have too little work.
  return results >= min(work / (2 * target.costs.least_task_work), target.costs.parallel_tasks) * together;
}

void split_k_if_narrow(OpId id, Dataflow& flow, std::vector<OpForm>& forms, const Target& target) {
  const FlowOp& op = flow[id];
  if (op.kind == OpKind::Scan) {
    const bool is_one_task = op.moving_dims() == op.dims;
    if (is_one_task)
      forms[id].refusals.push_back({Strategy::SplitK, "each step of a scan needs the one before"});
    return;
  }
  const std::vector<Size> domain = flow.domain(op);
  const Size work = flow.sizes().product(domain);
  if (work <= target.costs.serial_work) {
    // With several results there are several tasks, and nobody would wonder.
    if (op.moving_dims().empty())
      forms[id].refusals.push_back({Strategy::SplitK, "there is too little work to repay a second kernel"});
    return;
  }
  const Size results = flow.elements(op);
  const bool columns = reduces_columns(op, flow, forms);
  const bool for_bandwidth = columns && is_memory_bound(op, domain, flow, forms, target);
  if (!for_bandwidth && is_enough_tasks(results, work, columns, target)) return;

  const std::int64_t most_parts = (for_bandwidth ? 1 : kSplitKOversubscription) * target.costs.parallel_tasks;
  const OpId operand = flow.main_operand(op);
  const int dim = dim_to_split(op, stored_order(flow[operand], forms[operand]), domain, most_parts);
  if (dim < 0) return;
  Size parts = min(domain[dim], most_parts);
  if (target.costs.least_task_work > 0) {
    const Size tasks_per_part = (results - 1) / results_per_task(columns, target) + 1;
    parts = min(parts, work / target.costs.least_task_work / tasks_per_part + 1);
  }
  split(id, dim, parts, flow, forms);
}

}  // namespace tarry::fusion
