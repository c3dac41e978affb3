#include "runtime/cuda/launch.h"

#include <limits>

#include "graph/fail.h"

namespace tarry::cuda {

KernelNode describe_launch(const WordLaunch& launch, std::vector<void*>& pointers) {
  // The driver checks the exact limits, but would not see what a narrowing had cut off.
  const auto narrowed = [](std::int64_t count) {
    if (count < 1 || count > std::numeric_limits<std::int32_t>::max()) {
      throw Error(ErrorKind::Value, fmt::format("a GPU cannot launch {} blocks or threads in a row", count));
    }
    return static_cast<unsigned>(count);
  };
  pointers.clear();
  for (const std::int64_t& word : launch.words) pointers.push_back(const_cast<std::int64_t*>(&word));
  const auto& [blocks, threads, shared_bytes] = launch.geometry;
  return {launch.function,
          {narrowed(blocks.x), narrowed(blocks.y), narrowed(blocks.z)},
          {narrowed(threads.x), narrowed(threads.y), narrowed(threads.z)},
          static_cast<unsigned>(shared_bytes),
          pointers.data()};
}

void launch_on(StreamHandle stream, const KernelNode& launch) {
  driver().cuLaunchKernel(launch.function, launch.blocks[0], launch.blocks[1], launch.blocks[2],
                          launch.threads[0], launch.threads[1], launch.threads[2], launch.shared_bytes,
                          stream, launch.parameters, nullptr);
}

}  // namespace tarry::cuda
