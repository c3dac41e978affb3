// The part of the driver's API that runs kernels: launches and graphs.

#include <cstring>

#include "runtime/cuda/api.h"
#include "tests/cuda/simulator/machine.h"
#include "tests/cuda/simulator/threads.h"

// NOLINTBEGIN(readability-identifier-naming)
namespace simulator {

/// The values of its parameters are taken when it is made, in the sizes that the kernel declares.
struct Launch {
  explicit Launch(const tarry::cuda::KernelNode& node)
      : function(reinterpret_cast<Function*>(node.function)),
        grid{node.blocks[0], node.blocks[1], node.blocks[2]},
        block{node.threads[0], node.threads[1], node.threads[2]},
        shared_bytes(node.shared_bytes) {
    require(grid.count() > 0 && block.count() > 0, kInvalidValue, "an empty launch");
    require(grid.x < 1U << 31 && grid.y <= 65535 && grid.z <= 65535, kInvalidValue, "the grid is too large");
    require(block.count() <= 1024 && block.z <= 64, kInvalidValue, "the block is too large");
    require(block.count() <= function->max_threads, kInvalidValue,
            "the block is over the kernel's launch bounds");
    require(shared_bytes <= function->most_dynamic_shared, kInvalidValue,
            "more shared memory than the kernel may have");
    require(node.extra == nullptr, kInvalidValue, "a launch option that is not simulated");
    compile_new_modules();
    require(function->entry != nullptr, kInvalidImage, "the kernel did not compile");

    std::size_t bytes = 0;
    void** value = node.parameters;
    for (const unsigned char* size = function->entry->parameter_sizes; *size != 0; ++size) {
      require(*size <= sizeof(std::uint64_t), kInvalidValue, "the simulator takes only scalar parameters");
      std::memcpy(&words.emplace_back(), *value++, *size);
      bytes = (bytes + *size - 1) / *size * *size + *size;
    }
    require(bytes <= 32764, kInvalidValue, "the parameters are too large");
  }

  void submit_to(Stream& stream) const {
    require(function->module->device == stream.device, kInvalidHandle, "the kernel is of another context");
    stream.submit(
        [*this, device = stream.device] { run_kernel(*function, device, grid, block, shared_bytes, words); });
  }

  Function* function;
  Dimensions grid;
  Dimensions block;
  unsigned shared_bytes;
  std::vector<std::uint64_t> words;
};

}  // namespace simulator

struct CUgraphNode_st {
  std::size_t place;
  simulator::Launch launch;
};
struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};
struct CUgraphExec_st {
  std::vector<simulator::Launch> launches;
};

namespace simulator {

using namespace tarry::cuda;

extern "C" {

#define SIMULATOR_DECLARE(name, suffix, ...) int name##suffix(__VA_ARGS__);
TARRY_DRIVER_FUNCTIONS(SIMULATOR_DECLARE)

int cuLaunchKernel(FunctionHandle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   StreamHandle stream, void** parameters, void** extra) {
  return serve(__func__, [&](Machine& machine) {
    Launch({function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, parameters, extra})
        .submit_to(machine.stream(stream));
  });
}

int cuGraphCreate(GraphHandle* graph, unsigned /*flags*/) {
  return serve(__func__, [&](Machine&) { *graph = new CUgraph_st; });
}

int cuGraphDestroy(GraphHandle graph) {
  return serve(__func__, [&](Machine&) { delete graph; });
}

int cuGraphAddKernelNode_v2(NodeHandle* node, GraphHandle graph, const NodeHandle* dependencies,
                            std::size_t count, const KernelNode* launch) {
  return serve(__func__, [&](Machine& machine) {
    machine.current_device();
    require(graph->nodes.empty() ? count == 0 : count == 1 && dependencies[0] == &graph->nodes.back(),
            kInvalidValue, "only a chain of nodes is simulated");
    *node = &graph->nodes.emplace_back(CUgraphNode_st{graph->nodes.size(), Launch(*launch)});
  });
}

int cuGraphInstantiateWithFlags(ExecutableGraphHandle* executable, GraphHandle graph,
                                unsigned long long /*flags*/) {
  return serve(__func__, [&](Machine&) {
    *executable = new CUgraphExec_st;
    for (const CUgraphNode_st& node : graph->nodes) (*executable)->launches.push_back(node.launch);
  });
}

int cuGraphExecDestroy(ExecutableGraphHandle executable) {
  return serve(__func__, [&](Machine&) { delete executable; });
}

int cuGraphExecKernelNodeSetParams_v2(ExecutableGraphHandle executable, NodeHandle node,
                                      const KernelNode* launch) {
  return serve(__func__, [&](Machine&) { executable->launches.at(node->place) = Launch(*launch); });
}

int cuGraphLaunch(ExecutableGraphHandle executable, StreamHandle stream) {
  return serve(__func__, [&](Machine& machine) {
    for (const Launch& launch : executable->launches) launch.submit_to(machine.stream(stream));
  });
}

}  // extern "C"
}  // namespace simulator
// NOLINTEND(readability-identifier-naming)
