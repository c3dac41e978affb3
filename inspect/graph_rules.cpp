#include "inspect/graph_rules.h"

namespace tarry::inspect {

void lay_out_parameters(Graph& graph) {
  std::vector<std::int64_t>& parameters = graph.parameters;
  parameters.clear();
  const auto append = [&](const std::int64_t* first, int count) {
    parameters.insert(parameters.end(), first, first + count);
  };
  for (GraphOp& op : graph.ops) {
    op.first_parameter = static_cast<std::int32_t>(parameters.size());
    if (!has_parameters(op.kind)) continue;
    append(op.shape.begin(), op.shape.rank());
    if (op.strided || has_index_map(op.kind)) append(op.map.step.data(), op.shape.rank());
    if (has_index_map(op.kind)) append(op.map.start.data(), graph.ops[op.operands[0]].shape.rank());
  }
}

}  // namespace tarry::inspect
