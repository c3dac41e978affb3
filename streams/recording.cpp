#include "streams/recording.h"

#include <algorithm>
#include <map>

#include "fusion/optimizer.h"
#include "runtime/counters.h"
#include "streams/queue.h"
#include "streams/storage.h"
#include "streams/thread_state.h"
#include "tarry/settings.h"

namespace tarry {

/// While it lives, this thread records on a queue of its own, which refuses to flush.
struct Recording::Session {
  Session(Device device, std::span<const Tensor> arguments) : queue(Queue::open(device)) {
    queue->synchronize();  // A queue that was used before may have ops left.
    queue->set_capturing(true);
    outer_queue = std::exchange(this_thread().queue(device), queue);
    current = this;
    // Pending, so that reading one is an error too.
    for (const Tensor& argument : arguments) {
      const Node& given = *Handle::node(argument);
      if (given.device != device || !given.storage.buffer) {
        stand_ins.push_back(Handle::share(Handle::node(argument)));
        continue;
      }
      auto* const node = new Node({.dtype = given.dtype, .shape = given.shape, .site = given.site}, device);
      node->storage = given.storage;
      node->dense = given.dense;
      stand_ins.push_back(Handle::adopt(node));
      queue->record(*node);
    }
  }

  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// What the function kept goes on as ordinary pending tensors, of the arguments of this call.
  ~Session() {
    current = nullptr;
    this_thread().queue(queue->device()) = std::move(outer_queue);
    queue->set_capturing(false);
    for (const Tensor& stand_in : stand_ins) queue->settle_stand_in(*Handle::node(stand_in));
  }

  static inline thread_local Session* current = nullptr;
  std::shared_ptr<Queue> queue;
  std::shared_ptr<Queue> outer_queue;
  std::vector<Tensor> stand_ins;
  std::vector<std::pair<std::vector<Tensor>, Redraw>> draws;
};

bool Recording::in_progress() { return Session::current != nullptr; }

void Recording::redraw_at_replay(std::vector<Tensor> constants, Redraw redraw) {
  if (in_progress()) Session::current->draws.emplace_back(std::move(constants), std::move(redraw));
}

std::pair<std::vector<Tensor>, std::shared_ptr<Recording>> Recording::make(
    const Function& function, std::span<const Tensor> arguments) {
  const Device device = arguments.empty() ? default_device() : arguments.front().device();
  std::shared_ptr<Recording> recording(new Recording(device));
  bool left_traces = false;
  {
    Session session(device, arguments);
    std::vector<Tensor> results = function(session.stand_ins);
    if (!recording->adopt(session, results)) return {std::move(results), nullptr};
    results.clear();
    session.draws.clear();
    // All that may be left on the queue is the stand-ins, held here alone.
    std::int64_t expected = 0;
    for (const Tensor& stand_in : session.stand_ins) {
      const Node& node = *Handle::node(stand_in);
      expected += node.pending() && node.references == 1 ? 1 : 0;
    }
    left_traces = session.queue->size() != expected;
  }
  std::vector<Tensor> results = recording->run(arguments, /*is_first=*/true);
  return {std::move(results), left_traces ? nullptr : recording};
}

bool Recording::adopt(Session& session, const std::vector<Tensor>& results) {
  const auto argument_of = [&](const Node* node) {
    const auto found =
        std::ranges::find(session.stand_ins, node, [](const Tensor& t) { return Handle::node(t); });
    return found == session.stand_ins.end() ? -1 : static_cast<int>(found - session.stand_ins.begin());
  };
  if (std::ranges::any_of(session.stand_ins, [&](const Tensor& t) { return t.device() != device_; }))
    return false;
  std::vector<Node*> roots;
  for (const Tensor& result : results) {
    Node& node = Handle::node(result, CallSite("", 0).named("capture"));
    if (Handle::tape(result) != nullptr || (node.pending() && node.queue != session.queue.get()))
      return false;
    if (node.pending() && node.kind != OpKind::Input) roots.push_back(&node);
  }

  Cut cut;
  {
    const Queue::Lock lock(*session.queue);
    cut.collect(roots, fusion_enabled());
  }
  if (cut.has_failed_input()) return false;
  graph_ = cut.graph();
  std::map<const Node*, OpId> ids;
  for (OpId id = 0; id < std::ssize(graph_.ops); ++id) {
    const Cut::Entry& entry = cut.entries()[id];
    graph_.ops[id].output = graph_.ops[id].donated = false;
    if (!entry.is_immediate()) ids[entry.node] = id;
    if (entry.kind == OpKind::Constant) constants_.push_back(id);
    if (entry.kind != OpKind::Input) continue;
    if (entry.node->pending()) {
      arguments_.emplace_back(id, argument_of(entry.node));
    } else {
      closed_over_.emplace_back(id, Handle::share(entry.node));
    }
  }
  const auto id_of = [&](const Tensor& tensor) {
    return ids.contains(Handle::node(tensor)) ? ids[Handle::node(tensor)] : kNoOp;
  };
  for (const Tensor& result : results) {
    if (const int argument = argument_of(Handle::node(result)); argument >= 0) {
      results_.push_back({.argument = argument});
    } else if (Handle::node(result)->pending()) {
      results_.push_back({.op = id_of(result)});
      if (!std::exchange(graph_.ops[id_of(result)].output, true)) outputs_.push_back(id_of(result));
    } else {
      results_.push_back({.fixed = result});
    }
  }
  for (auto& [constants, redraw] : session.draws) {
    draws_.push_back({{}, std::move(redraw)});
    std::ranges::transform(constants, std::back_inserter(draws_.back().constants), id_of);
  }
  plan_ = optimize(graph_, backend_for(device_).target(), fusion_enabled());
  count(&Stats::plans_built);
  return true;
}

std::vector<Tensor> Recording::replay(std::span<const Tensor> arguments) {
  return run(arguments, /*is_first=*/false);
}

std::vector<Tensor> Recording::run(std::span<const Tensor> arguments, bool is_first) {
  std::unique_ptr<Runner> runner = take_runner();
  Frame& frame = runner->frame;
  frame.failures.clear();
  if (!is_first) {
    for (const auto& [constants, redraw] : draws_) {
      const std::vector<std::uint64_t> bits = redraw();
      for (std::size_t place = 0; place < constants.size(); ++place) {
        if (constants[place] != kNoOp) frame.slots[constants[place]].constant = bits[place];
      }
    }
  }
  {
    const Queue::Lock lock(*this_thread().queue(device_));
    bind(frame, arguments, lock.executor());
    const auto give = [&] {
      lock.execute(runner->executable, frame, FlushCause::Replay, is_first, [&] { return graph_; });
    };
    lock.executor().replay(runner->memo, std::cref(give));
    for (const OpId id : outputs_) {
      if (frame.slots[id].owned) lock.executor().publish(*frame.slots[id].owned);
    }
  }
  std::vector<Tensor> results = take_results(frame, arguments);
  const std::lock_guard lock(mutex_);
  idle_runners_.push_back(std::move(runner));
  return results;
}

std::unique_ptr<Recording::Runner> Recording::take_runner() {
  if (const std::lock_guard lock(mutex_); !idle_runners_.empty()) {
    std::unique_ptr<Runner> runner = std::move(idle_runners_.back());
    idle_runners_.pop_back();
    return runner;
  }
  const Queue::Lock lock(*this_thread().queue(device_));  // So that a fork waits for the compiler.
  std::unique_ptr<Runner> runner(new Runner{{plan_, backend_for(device_)}});
  runner->executable.fit(graph_.parameters);
  runner->frame.slots.resize(plan_.owners.size());
  for (const OpId id : constants_) runner->frame.slots[id].constant = graph_.ops[id].immediate;
  return runner;
}

void Recording::bind(Frame& frame, std::span<const Tensor> arguments, Executor& executor) const {
  for (const auto& [id, argument] : arguments_)
    frame.bind(id, Handle::node(arguments[argument])->storage, executor);
  for (const auto& [id, tensor] : closed_over_) frame.bind(id, Handle::node(tensor)->storage, executor);
}

std::vector<Tensor> Recording::take_results(Frame& frame, std::span<const Tensor> arguments) const {
  const auto errors =
      frame.failures.empty() ? std::vector<std::shared_ptr<const Error>>() : frame.errors(graph_);
  std::vector<Tensor> results;
  results.reserve(results_.size());
  for (const auto& [id, argument, fixed] : results_) {
    if (id == kNoOp) {
      results.push_back(argument >= 0 ? arguments[argument] : fixed);
      continue;
    }
    const GraphOp& op = graph_.ops[id];
    results.push_back(from_storage({frame.slots[id].owned}, op.shape, op.dtype, device_, op.site));
    if (errors.empty() || !errors[id]) continue;
    Handle::node(results.back())->error = errors[id];
    Handle::node(results.back())->state = Node::State::Failed;
  }
  for (const OpId id : outputs_) frame.slots[id].owned = {};
  return results;
}

}  // namespace tarry
