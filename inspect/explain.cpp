#include "tarry/explain.h"

#include <algorithm>

#include "inspect/analysis.h"
#include "inspect/names.h"
#include "streams/queue.h"
#include "streams/thread_state.h"
#include "tarry/capture.h"
#include "tarry/settings.h"

namespace tarry {
namespace {

/// `preview(queue, fuse)` gives a queue's graph.
Report explain_queues(std::span<Queue* const> queues, std::string_view target, const auto& preview,
                      std::string preface = {}) {
  if (!target.empty()) backend_for_target(target);  // A bad one is an error even if nothing is pending.
  const bool fuse = fusion_enabled();
  inspect::SourcePool sources;
  std::vector<inspect::Analysis> graphs;
  for (Queue* queue : queues) {
    Graph graph = preview(*queue, fuse);
    if (graph.ops.empty()) continue;
    graphs.push_back({.stream = queue->id(),
                      .target = target.empty() ? to_string(queue->device()) : std::string(target),
                      .fused = fuse,
                      .graph = inspect::lasting(std::move(graph))});
    plan_kernels(graphs.back(), sources);
  }
  return Report(std::move(graphs), {}, std::move(preface));
}

Graph preview_held(Queue& queue, bool fuse) { return queue.preview_held(fuse); }

}  // namespace

Report::Report(std::vector<inspect::Analysis> graphs, std::shared_ptr<const inspect::Lines> lines,
               std::string preface)
    : graphs_(std::make_shared<const std::vector<inspect::Analysis>>(std::move(graphs))),
      lines_(std::move(lines)),
      preface_(std::move(preface)) {}

Report explain(std::span<const Tensor> tensors, std::string_view target) {
  std::vector<Node*> nodes;
  std::vector<Queue*> queues;
  for (const Tensor& tensor : tensors) {
    Node* const node = nodes.emplace_back(&Handle::node(tensor, CallSite("", 0).named("explain")));
    if (node->pending() && std::ranges::count(queues, node->queue) == 0) queues.push_back(node->queue);
  }
  const auto& obstacle = this_thread().latest_obstacle;
  const bool was_not_replayed = obstacle && std::ranges::any_of(nodes, [](const Node* node) {
                                  return node->pending() && node->is_outside_replay;
                                });
  return explain_queues(
      queues, target, [&](Queue& queue, bool fuse) { return queue.preview(nodes, fuse); },
      was_not_replayed ? "a captured function ran as a plain one, because " + *obstacle : "");
}

Report explain(const Recordings& recordings) { return Report({}, {}, recordings.describe()); }

Report explain(const Stream& stream, std::string_view target) {
  const StreamScope scope(stream);
  Queue* const queue = this_thread().queue(stream.device()).get();
  return explain_queues({&queue, 1}, target, preview_held);
}

Report explain(std::string_view target) { return explain_queues(Queue::all(), target, preview_held); }

}  // namespace tarry
