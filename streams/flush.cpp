// The part of Queue that turns pending nodes into computed ones.

#include "fusion/optimizer.h"
#include "graph/fail.h"
#include "runtime/counters.h"
#include "runtime/log.h"
#include "streams/queue.h"
#include "tarry/settings.h"

namespace tarry {
namespace {

/// What to compute so that `node` can be had. A view of a value that others can see too becomes an alias of
/// it afterwards. A view of anything else is stored itself, which lets it fuse.
Node* root_for(Node& node) {
  Node& source = view_source(node);
  if (&source == &node || !source.pending() || source.arity == 0) return &node;
  bool shared = false;
  for (const Node* link = &node; link != &source; link = link->operands[0]) {
    shared |= link->operands[0]->references.load(std::memory_order_relaxed) > 1;
  }
  return shared && view_chain_layout(node, dense_strides(source.shape)) ? &source : &node;
}

[[noreturn]] void refuse_in_capture(std::span<Node* const> nodes) {
  const CallSite site = nodes.empty() ? CallSite("", 0) : nodes.front()->site;
  throw error_at(site, ErrorKind::Value,
                 "its result is read inside a captured function, where nothing is computed yet");
}

/// Keeps a cut's loop-carried views alive through its run, since another thread may drop the handles that
/// held them.
class CarriedViews {
 public:
  CarriedViews(const Cut& cut, PendingList& pending) : pending_(pending) {
    for (const Cut::Entry& entry : cut.entries()) {
      if (entry.carried && entry.held && !entry.output) views_.push_back(entry.node);
    }
    for (Node* const view : views_) view->references.fetch_add(1, std::memory_order_relaxed);
  }
  ~CarriedViews() {
    for (Node* const view : views_) {
      if (view->references.fetch_sub(1, std::memory_order_acq_rel) == 1) pending_.discard(*view);
    }
  }
  CarriedViews(const CarriedViews&) = delete;
  CarriedViews& operator=(const CarriedViews&) = delete;

  void settle() const {
    for (Node* const view : views_) pending_.settle_view(*view);
  }

 private:
  PendingList& pending_;
  std::vector<Node*> views_;
};

}  // namespace

void Queue::compute(std::span<Node* const> nodes, FlushCause cause, const std::function<void()>& after_cut) {
  if (capturing_) refuse_in_capture(nodes);
  do {
    roots_.clear();
    for (Node* node : nodes) {
      if (!node->pending() || node->queue != this || (node->is_blank && cause == FlushCause::Eval)) continue;
      if (!pending_.settle_view(*node)) roots_.push_back(root_for(*node));
    }
    if (!effects_.empty()) add_effects_to_roots();
    if (!roots_.empty()) run_roots(cause, after_cut);
  } while (!roots_.empty());
}

/// Also lets go of the tokens that have been computed.
void Queue::add_effects_to_roots() {
  std::erase_if(effects_, [&](Node* token) {
    if (token->pending()) return false;
    if (token->references.fetch_sub(1, std::memory_order_acq_rel) == 1) pending_.discard(*token);
    return true;
  });
  roots_.insert(roots_.end(), effects_.begin(), effects_.end());
}

Graph Queue::preview(std::span<Node* const> nodes, bool fuse) {
  const Lock lock(*this);
  roots_.clear();
  for (Node* node : nodes) {
    if (!node->pending() || node->queue != this) continue;
    const Node& source = view_source(*node);
    const bool is_alias = !source.pending() && view_chain_layout(*node, source.storage.strides);
    if (!is_alias) roots_.push_back(root_for(*node));
  }
  add_effects_to_roots();
  cut_.collect(roots_, fuse);
  return cut_.graph();
}

void Queue::run_roots(FlushCause cause, const std::function<void()>& after_cut) {
  const bool fuse = fusion_enabled();
  cut_.collect(roots_, fuse);
  if (after_cut) after_cut();
  if (cut_.has_failed_input()) return pass_on_failures();
  const CarriedViews carried(cut_, pending_);
  run_cut(cause, fuse);
  carried.settle();
}

/// Fails the ops that depend on a failed input.
void Queue::pass_on_failures() {
  const auto& entries = cut_.entries();
  std::vector<std::shared_ptr<const Error>> errors(entries.size());
  for (std::size_t id = 0; id < entries.size(); ++id) {
    if (entries[id].kind == OpKind::Input) errors[id] = entries[id].node->error;
    for (const OpId operand : cut_.operands_of(static_cast<OpId>(id))) {
      if (operand != kNoOp && errors[operand]) errors[id] = errors[operand];
    }
  }
  // Oldest first: failing a node can destroy only older ones.
  for (std::size_t id = 0; id < entries.size(); ++id) {
    if (errors[id] && entries[id].kind != OpKind::Input && !entries[id].dropped)
      pending_.fail(*entries[id].node, errors[id]);
  }
}

void Queue::run_cut(FlushCause cause, bool fuse) {
  Executable* executable = plans_.find(cut_.key(), cut_.parameters());
  const bool plan_is_new = executable == nullptr;
  if (plan_is_new) {
    const std::int64_t start = now();
    const Plan* const rejected = plans_.latest(cut_.key());
    Plan plan = optimize(cut_.graph(), backend_.target(), fuse);
    log(LogLevel::Debug, "planned {} ops as {} kernels", cut_.entries().size(), plan.steps.size());
    try {
      executable =
          &plans_.add(cut_.key(), std::make_unique<Executable>(std::move(plan), backend_, cut_.parameters()));
    } catch (const Error& error) {
      throw error_at(roots_.front()->site, error.kind(), error.what());
    }
    executable->origin.start = start;
    executable->origin.rejected = rejected;
    count(&Stats::plans_built);
  }

  // Made ahead, since there may be no memory for it when it is needed.
  static const auto no_memory =
      std::make_shared<const Error>(ErrorKind::Memory, "memory ran out while a flush ran");
  frame_.slots.clear();
  frame_.slots.resize(executable->plan().owners.size());
  frame_.failures.clear();
  // From here donated inputs may be overwritten, so nothing could be run again: no output may stay pending.
  try {
    try {
      bind_inputs();
      execute(*executable, frame_, cause, plan_is_new, [&] { return cut_.graph(); });
    } catch (const Error& error) {
      // The device itself has failed.
      for (OpId id = 0; id < std::ssize(cut_.entries()); ++id) {
        if (cut_.entries()[id].output) frame_.failures.push_back({id, id, error.kind(), error.what()});
      }
    }
    bind_outputs();
  } catch (const std::bad_alloc&) {
    for (const Cut::Entry& entry : cut_.entries()) {
      if (entry.output) pending_.fail(*entry.node, no_memory);
    }
    frame_.slots.clear();
  }
}

void Queue::bind_inputs() {
  for (OpId id = 0; const Cut::Entry& entry : cut_.entries()) {
    Frame::Slot& slot = frame_.slots[id];
    if (entry.kind == OpKind::Constant) slot.constant = entry.node->immediate;
    if (entry.kind == OpKind::Input) {
      frame_.bind(id, entry.node->storage, *executor_);
      // A dying input's memory is free for reuse as soon as its last reader has run.
      if (!entry.held && slot.buffer->access == Access::Private)
        slot.owned = std::move(entry.node->storage.buffer);
    }
    ++id;
  }
}

void Queue::execute(Executable& executable, Frame& frame, FlushCause cause, bool plan_is_new,
                    const std::function<Graph()>& make_graph) {
  count(&Stats::flushes);
  if (!is_watched()) return executable.run(*executor_, frame, {});

  const std::int64_t arrival = now();
  const auto watchers = observers();
  const Graph graph = make_graph();
  const Flush flush{.stream = id_,
                    .device = device_,
                    .cause = cause,
                    .site = FlushSite::current(),
                    .recording_start = std::exchange(recording_start_, 0),
                    .start = plan_is_new ? executable.origin.start : arrival,
                    .graph = graph,
                    .plan = executable.plan(),
                    .sizes = executable.sizes(),
                    .plan_is_new = plan_is_new,
                    .origin = executable.origin,
                    .executor = *executor_,
                    .frame = frame};
  for (const auto& watcher : watchers) watcher->flush_started(flush);
  std::int64_t start = now();
  executable.run(*executor_, frame, [&](int step) {
    executor_->synchronize();
    const std::int64_t end = now();
    for (const auto& watcher : watchers) watcher->step_ran(flush, step, start, end);
    start = now();
  });
  for (const auto& watcher : watchers) watcher->flush_finished(flush);
}

void Queue::bind_outputs() {
  std::vector<std::shared_ptr<const Error>> errors;
  if (!frame_.failures.empty()) errors = frame_.errors(cut_.graph());
  // Oldest first: completing a node can destroy only older ones.
  const auto& entries = cut_.entries();
  const std::uint64_t generation = Buffer::next_generation();
  for (std::size_t id = 0; id < entries.size(); ++id) {
    const Cut::Entry& entry = entries[id];
    if (!entry.output) {
      if (entry.held && (entry.kind == OpKind::Map || is_view(entry.kind))) entry.node->deferred = true;
    } else if (!errors.empty() && errors[id]) {
      pending_.fail(*entry.node, errors[id]);
    } else {
      Frame::Slot& slot = frame_.slots[id];
      executor_->publish(*slot.owned);
      slot.owned->origin = {entry.node->bytes(), generation};
      bounds_.after_results(entry.node->bytes());
      pending_.complete(*entry.node,
                        {std::move(slot.owned), 0, dense_strides(entry.node->shape, slot.last_dim)},
                        /*dense=*/slot.last_dim < 0);
    }
  }
  frame_.slots.clear();
}

}  // namespace tarry
