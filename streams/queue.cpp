#include "streams/queue.h"

#include <algorithm>

#include "runtime/counters.h"
#include "runtime/fork.h"

namespace tarry {
namespace {

struct IdleQueues {
  IdleQueues() { hold_across_fork(mutex, LockRank::Leaf); }

  Queue* take(Device device) {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find(queues, device, &Queue::device);
    if (found == queues.end()) {
      queues.reserve(++made);  // So that putting one back cannot fail.
      return nullptr;
    }
    Queue* const queue = *found;
    queues.erase(found);
    return queue;
  }

  void put(Queue* queue) {
    const std::lock_guard lock(mutex);
    queues.insert(queues.begin(), queue);
  }

  std::mutex mutex;
  std::vector<Queue*> queues;
  std::size_t made = 0;
};

/// Every queue, the newest first.
constinit std::atomic<Queue*> newest_queue = nullptr;

std::vector<Node*> nodes_of(const std::vector<Tensor>& handles) {
  std::vector<Node*> nodes;
  nodes.reserve(handles.size());
  for (const Tensor& handle : handles) nodes.push_back(Handle::node(handle));
  return nodes;
}

}  // namespace

Queue::Queue(Device device, int id)
    : device_(device), id_(id), backend_(backend_for(device)), executor_(backend_.make_executor()) {
  hold_across_fork(mutex_, LockRank::Queue);
  while (!newest_queue.compare_exchange_weak(older_, this)) {
  }
}

std::vector<Queue*> Queue::all() {
  std::vector<Queue*> queues;
  for (Queue* queue = newest_queue; queue != nullptr; queue = queue->older_) queues.push_back(queue);
  std::ranges::sort(queues, {}, &Queue::id);
  return queues;
}

std::shared_ptr<Queue> Queue::open(Device device) {
  static IdleQueues idle;
  static std::atomic<int> next_id = 0;
  Queue* const recycled = idle.take(device);
  return {recycled != nullptr ? recycled : new Queue(device, next_id++),
          [](Queue* queue) { idle.put(queue); }};
}

std::int64_t Queue::size() {
  const Lock lock(*this, /*brief=*/true);
  return pending_.size();
}

void Queue::record(Node& node) {
  std::optional<QueueBounds::Passed> passed;
  {
    const Lock lock(*this, /*brief=*/true);
    node.queue = this;
    for (Node* operand : node.operands) {
      if (operand != nullptr) operand->references.fetch_add(1, std::memory_order_relaxed);
    }
    pending_.append(node);
    if (is_watched() && (recording_start_ == 0 || pending_.size() == 1)) recording_start_ = now();
    if (!capturing_) passed = bounds_.after_record(node, pending_);
  }
  if (!passed) return;
  const FlushSite asking(node.site);
  flush_for_bound(*passed);
}

void Queue::append_call(std::span<const std::unique_ptr<Node>> results) {
  const Lock lock(*this, /*brief=*/true);
  // A captured function's effects are its recording's to run.
  if (PendingCall::of(*results.front()).call->has_effect && !capturing_)
    effects_.emplace_back(results.back().get())->references.fetch_add(1, std::memory_order_relaxed);
  if (is_watched() && (recording_start_ == 0 || pending_.size() == 0)) recording_start_ = now();
  for (const auto& node : results) {
    node->queue = this;
    for_each_operand(*node,
                     [](Node* operand) { operand->references.fetch_add(1, std::memory_order_relaxed); });
    pending_.append(*node);
  }
}

void Queue::check_bounds(const Node& call) {
  std::optional<QueueBounds::Passed> passed;
  if (const Lock lock(*this, /*brief=*/true); call.pending() && !capturing_) {
    for (const Node* operand : PendingCall::of(call).operands) bounds_.count_operand(*operand);
    passed = bounds_.after_record(call, pending_);
  }
  if (!passed) return;
  const FlushSite asking(call.site);
  flush_for_bound(*passed);
}

bool Queue::is_held_only_by(std::span<Node* const> holds) {
  std::vector<Tensor> others;
  const Lock lock(*this);
  others.reserve(pending_.size());  // Nothing may throw while `uses` is set.
  for (Node* const node : holds) {
    if (node->pending() && node->queue == this) ++node->uses;
  }
  pending_.share(PendingList::Which::Held, others);
  return others.empty();
}

/// Computes the ends of the graph, or only the running totals. What else is held is stored or not as at any
/// flush.
void Queue::flush_for_bound(QueueBounds::Passed passed) {
  using enum QueueBounds::Passed;
  std::vector<Tensor> handles;
  const Lock lock(*this);
  pending_.share(passed == Terms ? PendingList::Which::Keepers : PendingList::Which::Unused, handles);
  // Nothing is gained by storing a constant or a view: they keep their sources alive either way.
  const std::size_t chosen = handles.size();
  for (std::size_t end = 0; end < chosen; ++end)
    handles.push_back(Handle::share(&view_source(*Handle::node(handles[end]))));
  std::vector<Node*> nodes = nodes_of(handles);
  std::erase_if(nodes, [](const Node* node) { return node->arity == 0 || is_view(node->kind); });
  compute(nodes, passed == Ops ? FlushCause::OpBound : FlushCause::ByteBound);
  for (const Tensor& handle : handles) pending_.settle_view(*Handle::node(handle));
  bounds_.after_flush(pending_, passed);
}

void Queue::set_capturing(bool capturing) {
  const Lock lock(*this);
  capturing_ = capturing;
}

void Queue::settle_placeholder(Node& node) {
  const Lock lock(*this);
  if (node.pending()) pending_.complete(node, node.storage, node.dense);
}

void Queue::discard(Node& node) noexcept {
  const Lock lock(*this, /*brief=*/true);
  pending_.discard(node);
}

void Queue::flush(std::span<Node* const> nodes, FlushCause cause, const std::function<void()>& after_cut) {
  const Lock lock(*this);
  compute(nodes, cause, after_cut);
  bounds_.after_flush(pending_);
  if (cause == FlushCause::Eval) executor_->synchronize();
}

Graph Queue::preview_held(bool fuse) {
  std::vector<Tensor> handles;
  {
    const Lock lock(*this);
    pending_.share(PendingList::Which::Held, handles);
  }
  return preview(nodes_of(handles), fuse);
}

void Queue::synchronize() {
  std::vector<Tensor> handles;
  const Lock lock(*this);
  pending_.share(PendingList::Which::Held, handles);
  compute(nodes_of(handles), FlushCause::Synchronize);
  bounds_.after_flush(pending_);
  executor_->synchronize();
}

}  // namespace tarry
