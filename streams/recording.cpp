#include "streams/recording.h"

#include <algorithm>
#include <unordered_map>

#include "fusion/optimizer.h"
#include "runtime/counters.h"
#include "streams/queue.h"
#include "streams/storage.h"
#include "streams/thread_state.h"
#include "tarry/settings.h"

namespace tarry {
namespace {

constinit std::atomic<std::int64_t> recordings_made = 0;

}  // namespace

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

Recording::Recording(Device device) : device_(device), id_(recordings_made++) {}

bool Recording::in_progress() { return Session::current != nullptr; }

void Recording::redraw_at_replay(std::vector<Tensor> constants, Redraw redraw) {
  if (in_progress()) Session::current->draws.emplace_back(std::move(constants), std::move(redraw));
}

std::pair<std::vector<Tensor>, std::shared_ptr<Recording>> Recording::make(
    const Function& function, std::span<Tensor> arguments, const std::vector<bool>& spent,
    std::span<const std::shared_ptr<Recording>> earlier) {
  const Device device = arguments.empty() ? default_device() : arguments.front().device();
  std::shared_ptr<Recording> recording(new Recording(device));
  std::vector<std::uint32_t> key;
  bool left_traces = false;
  {
    Session session(device, arguments);
    std::vector<Tensor> results = function(session.stand_ins);
    if (!recording->adopt(session, results, key)) return {std::move(results), nullptr};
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
  if (!left_traces) recording->donate(spent);
  const bool plan_is_new = recording->plan(std::move(key), earlier);
  std::vector<Tensor> results = recording->run(arguments, /*is_first=*/true, plan_is_new);
  return {std::move(results), left_traces ? nullptr : recording};
}

bool Recording::adopt(Session& session, const std::vector<Tensor>& results, std::vector<std::uint32_t>& key) {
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
  key.assign(cut.key().begin(), cut.key().end());
  std::unordered_map<const Node*, OpId> ids(graph_.ops.size());
  for (OpId id = 0; id < std::ssize(graph_.ops); ++id) {
    const Cut::Entry& entry = cut.entries()[id];
    graph_.ops[id].output = graph_.ops[id].any_order = graph_.ops[id].donated = false;
    if (!entry.is_immediate()) ids[entry.node] = id;
    if (entry.kind == OpKind::Constant) constants_.push_back(id);
    if (entry.kind != OpKind::Input) continue;
    if (entry.node->pending()) {
      arguments_.push_back({id, argument_of(entry.node)});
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
  return true;
}

void Recording::donate(const std::vector<bool>& spent) {
  for (auto& [id, place, donated] : arguments_) {
    const bool is_returned = std::ranges::count(results_, place, &Result::argument) > 0;
    graph_.ops[id].donated = donated = spent[place] && !is_returned;
  }
}

/// Tells whether it took the optimizer.
bool Recording::plan(std::vector<std::uint32_t> key, std::span<const std::shared_ptr<Recording>> earlier) {
  for (const GraphOp& op : graph_.ops) key.push_back((op.output ? 1 : 0) | (op.donated ? 2 : 0));
  std::vector<std::int64_t> sizes;
  std::vector<const Compiled*> tried;
  for (const auto& other : earlier) {
    const Compiled& known = *other->compiled_;
    if (other->device_ != device_ || std::ranges::count(tried, &known) > 0) continue;
    tried.push_back(&known);
    if (known.key != key || !known.plan.sizes.evaluate(graph_.parameters, sizes)) continue;
    compiled_ = other->compiled_;
    return false;
  }
  compiled_.reset(
      new Compiled{std::move(key), optimize(graph_, backend_for(device_).target(), fusion_enabled())});
  count(&Stats::plans_built);
  return true;
}

std::vector<Tensor> Recording::replay(std::span<Tensor> arguments) {
  return run(arguments, /*is_first=*/false, /*plan_is_new=*/false);
}

std::vector<Tensor> Recording::run(std::span<Tensor> arguments, bool is_first, bool plan_is_new) {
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
      lock.execute(runner->executable, frame, FlushCause::Replay, plan_is_new, [&] { return graph_; });
    };
    lock.executor().replay(runner->memo, std::cref(give));
    for (const OpId id : outputs_) {
      if (frame.slots[id].owned) lock.executor().publish(*frame.slots[id].owned);
    }
  }
  std::vector<Tensor> results = take_results(frame, arguments);
  const std::lock_guard lock(compiled_->mutex);
  compiled_->idle_runners.push_back(std::move(runner));
  return results;
}

std::unique_ptr<Recording::Runner> Recording::take_runner() {
  std::unique_ptr<Runner> runner;
  if (const std::lock_guard lock(compiled_->mutex); !compiled_->idle_runners.empty()) {
    runner = std::move(compiled_->idle_runners.back());
    compiled_->idle_runners.pop_back();
  }
  if (!runner) {
    const Queue::Lock lock(*this_thread().queue(device_));  // So that a fork waits for the compiler.
    runner.reset(new Runner{{compiled_->plan, backend_for(device_), graph_.parameters}});
    runner->frame.slots.resize(compiled_->plan.owners.size());
  }
  if (std::exchange(runner->fitted_to, id_) == id_) return runner;
  runner->executable.fit(graph_.parameters);
  for (const OpId id : constants_) runner->frame.slots[id].constant = graph_.ops[id].immediate;
  return runner;
}

void Recording::bind(Frame& frame, std::span<Tensor> arguments, Executor& executor) const {
  for (const auto& [id, place, donated] : arguments_) {
    Storage& storage = Handle::node(arguments[place])->storage;
    frame.bind(id, storage, executor);
    if (!donated) continue;
    frame.slots[id].owned = std::move(storage.buffer);
    arguments[place] = {};
  }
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
