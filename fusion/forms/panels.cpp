#include "fusion/forms/panels.h"

#include <algorithm>

namespace tarry::fusion {
namespace {

/// Whether all that a reshape does is to merge panels, and their columns, into `dim`.
bool merges_panels(const FlowOp& reshape, int dim, const Dataflow& flow, const Target& target) {
  const FlowOp& view = flow.operand(reshape, 0);
  if (reshape.output || view.kind != OpKind::View) return false;
  const FlowOp& stored = flow.operand(view, 0);
  if (stored.kind != OpKind::Input || stored.is_strided() || stored.rank() < 3) return false;
  return std::ranges::all_of(reshape.runs, [&](const ReshapeRun& run) {
    if (run.to != DimSet::of(dim)) return run.from.size() == 1 && run.to.size() == 1;
    return run.from.size() == 2 && view.along[run.from.first()] == 0 &&
           view.along[run.from.last()] == stored.rank() - 1 &&
           view.shape[run.from.last()] == target.panel_columns;
  });
}

}  // namespace

bool find_panels(OpId contraction, const Dataflow& flow, std::vector<OpForm>& forms, const Target& target) {
  const FlowOp& op = flow[contraction];
  if (target.panel_columns == 0 || op.dtype != DType::Float32) return false;
  for (const int place : {1, 0}) {
    OpId id = op.operands[place];
    const DimSet columns = flow[id].moving_dims() - op.dims;
    if (flow[id].dtype != op.dtype || columns.size() != 1 || !flow[id].moving_dims().meets(op.dims) ||
        columns.meets(flow.operand(op, 1 - place).moving_dims()))
      continue;
    int dim = columns.first();
    for (; flow[id].kind == OpKind::View && dim != IndexMap::kBroadcast; id = flow[id].operands[0])
      dim = flow[id].along[dim];
    if (flow[id].kind != OpKind::Reshape || dim == IndexMap::kBroadcast ||
        !merges_panels(flow[id], dim, flow, target))
      continue;
    forms[id].panel_dim = dim;
    forms[contraction].factors[columns.first()].clear();
    return true;
  }
  return false;
}

}  // namespace tarry::fusion
