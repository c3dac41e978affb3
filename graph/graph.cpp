#include "graph/graph.h"

namespace tarry {

void lay_out_parameters(Graph& graph) {
  graph.parameters.clear();
  std::array<std::int64_t, kMostParameters> own{};
  for (GraphOp& op : graph.ops) {
    op.first_parameter = static_cast<std::int32_t>(graph.parameters.size());
    if (!has_parameters(op.kind)) continue;
    std::int64_t* const end =
        has_index_map(op.kind)
            ? write_parameters(op.shape, op.map, graph.ops[op.operands[0]].shape, own.data())
            : write_parameters(op.shape, op.strided ? op.map.step.data() : nullptr, own.data());
    graph.parameters.insert(graph.parameters.end(), own.data(), end);
    if (op.kind == OpKind::Constant) graph.parameters.push_back(short_bits(op.immediate));
  }
}

}  // namespace tarry
