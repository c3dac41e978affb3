#include "runtime/cuda/replay.h"

#include <algorithm>
#include <span>

namespace tarry::cuda {
namespace {

/// Launching a graph costs about as much as this many kernels.
constexpr std::size_t kShortestGraph = 4;

}  // namespace

/// A chain of launches as a graph.
class GraphReplay::Stretch {
 public:
  Stretch() = default;
  Stretch(const Stretch&) = delete;
  Stretch& operator=(const Stretch&) = delete;
  ~Stretch() { drop_graph(); }

  void run(std::span<const WordLaunch> launches, StreamHandle stream) {
    // A graph pays only if it is used again, so new work is first launched plainly.
    const bool is_known =
        std::ranges::equal(launches, launches_, {}, &WordLaunch::function, &WordLaunch::function);
    if (!is_known) {
      drop_graph();
      launches_.assign(launches.begin(), launches.end());
    }
    if (!is_known || launches.size() < kShortestGraph) {
      for (const WordLaunch& launch : launches) launch_on(stream, describe_launch(launch, pointers_));
      return;
    }
    if (executable_ == nullptr) build();
    for (std::size_t place = 0; place < launches.size(); ++place) {
      if (launches[place] == launches_[place]) continue;
      const KernelNode node = describe_launch(launches[place], pointers_);
      driver().cuGraphExecKernelNodeSetParams(executable_, nodes_[place], &node);
      launches_[place] = launches[place];
    }
    driver().cuGraphLaunch(executable_, stream);
  }

 private:
  void build() {
    drop_graph();
    driver().cuGraphCreate(&graph_, 0);
    nodes_.resize(launches_.size());
    for (std::size_t place = 0; place < launches_.size(); ++place) {
      const KernelNode node = describe_launch(launches_[place], pointers_);
      driver().cuGraphAddKernelNode(&nodes_[place], graph_, place > 0 ? &nodes_[place - 1] : nullptr,
                                    place > 0 ? 1 : 0, &node);
    }
    driver().cuGraphInstantiateWithFlags(&executable_, graph_, 0);
  }

  /// The driver lets a graph that is still running finish.
  void drop_graph() noexcept {
    if (executable_ != nullptr) clean_up([&] { driver().cuGraphExecDestroy(executable_); });
    if (graph_ != nullptr) clean_up([&] { driver().cuGraphDestroy(graph_); });
    executable_ = nullptr;
    graph_ = nullptr;
  }

  std::vector<WordLaunch> launches_;  ///< As the executable graph has them.
  GraphHandle graph_ = nullptr;       ///< It owns the nodes, by which the executable one is updated.
  ExecutableGraphHandle executable_ = nullptr;
  std::vector<NodeHandle> nodes_;
  std::vector<void*> pointers_;
};

GraphReplay::GraphReplay(const Gpu& gpu) : gpu_(gpu) {}

GraphReplay::~GraphReplay() {
  clean_up([&] {
    const ContextScope scope(gpu_);
    stretches_.clear();
  });
}

BufferRef GraphReplay::allocate(BufferPool& pool, std::int64_t bytes) {
  const std::size_t index = allocated_++;
  if (index == allocations_.size()) allocations_.emplace_back();
  Allocation& last_time = allocations_[index];
  const auto is_spare = [&](const Held& held) { return held.bytes == bytes && held.buffer->unique(); };
  if (const auto spare = std::ranges::find_if(held_, is_spare); spare != held_.end() && !last_time.escapes) {
    spare->last_allocation = index;
    return spare->buffer;
  }
  held_.push_back({pool.allocate(bytes, last_time.address), bytes, index});
  last_time.address = held_.back().buffer->data;
  return held_.back().buffer;
}

void GraphReplay::collect(const WordLaunch& launch) {
  if (collected_ == launches_.size()) launches_.emplace_back();
  launches_[collected_++] = launch;
}

void GraphReplay::submit(StreamHandle stream) {
  if (collected_ == 0) return;
  const std::span launches(launches_.data(), std::exchange(collected_, 0));
  try {
    if (submitted_ == stretches_.size()) stretches_.push_back(std::make_unique<Stretch>());
    stretches_[submitted_++]->run(launches, stream);
  } catch (...) {
    // The step that is running now is not the only one that has lost its work.
    failure_ = std::current_exception();
    throw;
  }
}

void GraphReplay::finish() {
  for (const Held& held : held_) allocations_[held.last_allocation].escapes = !held.buffer->unique();
  held_.clear();
  collected_ = allocated_ = submitted_ = 0;
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

}  // namespace tarry::cuda
