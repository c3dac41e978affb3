#include "fusion/forms/panels.h"

#include <algorithm>

namespace tarry::fusion {
namespace {

/// Whether all that a reshape does is to merge panels, and their columns, into `dim`, and to undo
/// the groups.
bool merges_panels(const FlowOp& reshape, int dim, int group, const Dataflow& flow, const Target& target) {
  const FlowOp& view = flow.operand(reshape, 0);
  if (reshape.output || view.kind != OpKind::View) return false;
  const FlowOp& stored = flow.operand(view, 0);
  if (stored.kind != OpKind::Input || stored.is_strided() || stored.rank() < 3) return false;
  return std::ranges::all_of(reshape.runs, [&](const ReshapeRun& run) {
    const auto ends_with = [&](int stored_dim, int size) {
      return run.from.size() == 2 && view.along[run.from.last()] == stored_dim &&
             view.shape[run.from.last()] == size;
    };
    if (run.to != DimSet::of(dim))
      return run.to.size() == 1 &&
             (run.from.size() == 1 || (group > 1 && ends_with(stored.rank() - 1, group)));
    return ends_with(stored.rank() - (group > 1 ? 2 : 1), target.panel_columns) &&
           view.along[run.from.first()] == 0;
  });
}

}  // namespace

bool find_panels(OpId contraction, const Dataflow& flow, std::vector<OpForm>& forms, const Target& target) {
  const FlowOp& op = flow[contraction];
  if (size_of(op.dtype) != 4) return false;
  for (const int place : {1, 0}) {
    OpId id = op.operands[place];
    const DimSet columns = flow[id].moving_dims() - op.dims;
    const DType left = flow.operand(op, 1 - place).dtype;
    const int group = target.panel_group(flow[id].dtype == op.dtype ? op.dtype : left, flow[id].dtype);
    if (group == 0 || columns.size() != 1 || !flow[id].moving_dims().meets(op.dims) ||
        columns.meets(flow.operand(op, 1 - place).moving_dims()))
      continue;
    int dim = columns.first();
    for (; flow[id].kind == OpKind::View && dim != IndexMap::kBroadcast; id = flow[id].operands[0])
      dim = flow[id].along[dim];
    if (flow[id].kind != OpKind::Reshape || dim == IndexMap::kBroadcast ||
        !merges_panels(flow[id], dim, group, flow, target))
      continue;
    forms[id].is_of_panels = true;
    forms[contraction].factors[columns.first()].clear();
    for (const int k : group > 1 ? op.dims : DimSet()) forms[contraction].factors[k].clear();
    return true;
  }
  return false;
}

}  // namespace tarry::fusion
