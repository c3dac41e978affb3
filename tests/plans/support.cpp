#include "tests/plans/support.h"

#include "kernels/backend.h"
#include "streams/queue.h"
#include "tarry/creation.h"

namespace tarry::testing {
namespace {

/// Numbers a graph's ops depth first from its outputs. As recorded, their order follows that in which the
/// compiler evaluates a call's arguments, which differs between GCC and Clang.
class Renumbering {
 public:
  explicit Renumbering(const Graph& graph) : old_(graph), ids_(graph.ops.size(), kNoOp) {
    for (OpId id = 0; id < std::ssize(graph.ops); ++id) {
      if (graph.ops[id].output) add(id);
    }
    lay_out_parameters(new_);
  }

  Graph take() && { return std::move(new_); }

 private:
  OpId add(OpId id) {
    if (ids_[id] != kNoOp) return ids_[id];
    GraphOp op = old_.ops[id];
    for (OpId& operand : op.operands) operand = add(operand);
    if (ids_[id] != kNoOp) return ids_[id];  // It is a result, and came with its call.
    ids_[id] = static_cast<OpId>(new_.ops.size());
    new_.ops.push_back(op);
    for (int result = 1; op.kind == OpKind::Call && result < op.call->result_count; ++result)
      add(id + result);
    return ids_[id];
  }

  const Graph& old_;
  Graph new_;
  std::vector<OpId> ids_;
};

}  // namespace

Tensor input(const Shape& shape, DType dtype) {
  return from_bytes(std::vector<std::byte>(shape.elements() * size_of(dtype)), shape, dtype);
}

Graph graph_of(const std::vector<Tensor>& results) {
  std::vector<Node*> nodes;
  for (const Tensor& result : results) nodes.push_back(Handle::node(result));
  return Renumbering(nodes.front()->queue->preview(nodes, /*fuse=*/true)).take();
}

Target cpu_target() {
  Target target = backend_for(Device::cpu()).target();
  target.architecture = "avx512";
  target.vector_lanes = 16;
  target.panel_columns = 64;
  target.costs.parallel_tasks = 8;
  return target;
}

Target cuda_target() { return backend_for_target("cuda:sm_90").target(); }

}  // namespace tarry::testing
