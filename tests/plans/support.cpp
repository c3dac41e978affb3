#include "tests/plans/support.h"

#include "kernels/backend.h"
#include "streams/queue.h"
#include "tarry/creation.h"

namespace tarry::testing {

Tensor input(const Shape& shape, DType dtype) {
  return from_bytes(std::vector<std::byte>(shape.elements() * size_of(dtype)), shape, dtype);
}

Graph graph_of(const std::vector<Tensor>& results) {
  std::vector<Node*> nodes;
  for (const Tensor& result : results) nodes.push_back(Handle::node(result));
  return nodes.front()->queue->preview(nodes, /*fuse=*/true);
}

Target cpu_target() {
  Target target = backend_for(Device::cpu()).target();
  target.architecture = "avx512";
  target.vector_lanes = 16;
  target.costs.parallel_tasks = 8;
  return target;
}

Target cuda_target() { return backend_for_target("cuda:sm_90").target(); }

}  // namespace tarry::testing
