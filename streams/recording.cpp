// The part of Recording that runs a function on placeholders, and keeps its graph.

#include "streams/recording.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "graph/fail.h"
#include "streams/queue.h"
#include "streams/thread_state.h"
#include "streams/tuning.h"
#include "tarry/settings.h"

namespace tarry {
namespace {

constexpr const char* kKeepsTensor = "it keeps a tensor that it computed or was given";

constinit std::atomic<std::int64_t> sessions_opened = 0;

std::shared_ptr<Queue> open_capturing_queue(Device device) {
  std::shared_ptr<Queue> queue = Queue::open(device);
  queue->synchronize();  // A queue that was used before may have ops left.
  queue->set_capturing(true);
  return queue;
}

bool is_brief(const Graph& graph) {
  double work = 0;
  for (const GraphOp& op : graph.ops) {
    if (op.kind == OpKind::Call) return false;
    auto terms = static_cast<double>(op.shape.elements());
    if (op.kind == OpKind::Contract) {
      for (const int dim : op.dims)
        terms *= static_cast<double>(
            std::max(graph.ops[op.operands[0]].shape[dim], graph.ops[op.operands[1]].shape[dim]));
    }
    work += terms;
  }
  return work <= kMostBriefReplayWork;
}

}  // namespace

/// While it lives, this thread records on a queue of its own, which refuses to flush.
struct Recording::Session {
  explicit Session(Device device)
      : queue(open_capturing_queue(device)), outer_queue(std::exchange(this_thread().queue(device), queue)) {
    current = this;
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// What the function kept goes on as ordinary pending tensors, of the arguments of this call.
  ~Session() {
    current = nullptr;
    reads.reset();
    this_thread().queue(queue->device()) = std::move(outer_queue);
    queue->set_capturing(false);
    for (const Tensor& placeholder : placeholders) queue->settle_placeholder(*Handle::node(placeholder));
    effects.run();
  }

  /// A placeholder is pending, so that reading one is an error too.
  void placeholder_for(const Tensor& argument, bool is_needed) {
    const Node& given = *Handle::node(argument);
    Tensor& placeholder = placeholders.emplace_back(Handle::share(Handle::node(argument)));
    if (!is_needed || given.device != queue->device() || !given.storage.buffer) return;
    auto* const node =
        new Node({.dtype = given.dtype, .shape = given.shape, .site = given.site}, given.device);
    node->storage = given.storage;
    node->dense = given.dense;
    placeholder = Handle::adopt(node);
    queue->record(*node);
  }

  /// Whether anything is left on the queue but the placeholders, held here alone.
  bool has_leftovers() const {
    return queue->size() != std::ranges::count_if(placeholders, [](const Tensor& placeholder) {
             return Handle::node(placeholder)->pending() && Handle::node(placeholder)->references == 1;
           });
  }

  /// The same question while the results are still held, and could yet be given as they are.
  bool keeps_more_than(std::span<const Tensor> results) const {
    std::vector<Node*> nodes;
    const auto add = [&](std::span<const Tensor> handles) {
      for (const Tensor& handle : handles) nodes.push_back(Handle::node(handle));
    };
    add(results);
    add(placeholders);
    for (const auto& [constants, redraw] : draws) add(constants);
    for (const OpenChains::Chain& chain : effects.chains()) nodes.push_back(chain.last.node());
    return !queue->is_held_only_by(nodes);
  }

  static inline thread_local Session* current = nullptr;
  const std::int64_t id = ++sessions_opened;
  std::shared_ptr<Queue> queue;
  std::shared_ptr<Queue> outer_queue;
  std::vector<Tensor> placeholders;
  std::optional<Watch::Reads> reads;
  std::vector<std::pair<std::vector<Tensor>, Redraw>> draws;
  OpenChains effects;
  const char* obstacle = nullptr;
};

std::int64_t Recording::in_progress() { return Session::current != nullptr ? Session::current->id : 0; }

void Recording::redraw_at_replay(std::vector<Tensor> constants, Redraw redraw) {
  if (Session::current != nullptr)
    Session::current->draws.emplace_back(std::move(constants), std::move(redraw));
}

void Recording::note_obstacle(const char* obstacle) {
  if (Session::current != nullptr) Session::current->obstacle = obstacle;
}

void Recording::note_read_back(const Node& node) {
  if (Watch::Reads* const reads = Watch::Reads::current()) reads->read_back.insert(&node);
}

Token* Recording::token_of(const std::shared_ptr<EffectState>& effect, Device device, const CallSite& site) {
  Session* const session = Session::current;
  if (session == nullptr) return nullptr;
  Token* const last = session->effects.find(*effect);
  if (this_thread().queue(device) == session->queue)
    return last != nullptr ? last : &session->effects.start(effect, device, site);
  if (last != nullptr)
    fail(site, ErrorKind::Value, "a captured function cannot use one effect on two streams");
  session->obstacle = "it has an effect on another stream";
  return nullptr;
}

Recording::Attempt Recording::make(Caller& caller, ReplayPlans& plans) {
  const Device device = caller.arguments.empty() ? default_device() : caller.arguments.front().device();
  Attempt attempt;
  {
    Session session(device);
    attempt.recording.reset(new Recording(device, session.id));
    session.placeholders.reserve(caller.arguments.size());
    for (const Tensor& argument : caller.arguments)
      session.placeholder_for(argument, caller.needs_stand_ins());
    Watch::Reads& reads = session.reads.emplace(*session.queue);
    if (caller.has_fixed_surroundings()) reads.stop();
    Trace trace = caller.trace(session.placeholders);
    reads.stop();

    attempt.obstacle = attempt.recording->adopt(session, trace, caller);
    if (!attempt.obstacle.empty()) {
      const std::vector<std::size_t>& written = attempt.recording->written_;
      caller.release_written();
      store_writes(caller, written, std::span(trace.results).last(written.size()));
      trace.results.resize(trace.results.size() - written.size());
      return {std::move(trace.results), nullptr, std::move(attempt.obstacle)};
    }
    trace = {};
    session.draws.clear();
    session.effects.forget();
    if (session.has_leftovers()) attempt.obstacle = kKeepsTensor;
  }
  attempt.results = attempt.recording->run(caller, plans, /*is_first=*/true);
  if (!attempt.obstacle.empty()) attempt.recording = nullptr;
  return attempt;
}

/// Returns why the function cannot be replayed, or nothing. Either way the written versions end up last among
/// the trace's results.
std::string Recording::adopt(Session& session, Trace& trace, Caller& caller) {
  // Before the results move, since they are known by their addresses.
  std::string obstacle = surroundings_.adopt(*session.reads, trace, session.placeholders, caller);
  session.reads.reset();
  for (auto& [input, version] : trace.writes) {
    written_.push_back(input);
    trace.results.push_back(std::move(version));
  }
  if (!trace.obstacle.empty()) return std::move(trace.obstacle);
  if (session.obstacle != nullptr) return session.obstacle;
  if (!obstacle.empty()) return obstacle;

  for (const Tensor& result : trace.results) {
    Handle::node(result, CallSite("", 0).named("capture"));
    if (result.requires_grad()) return "its results require gradients";
  }
  if (std::ranges::any_of(session.placeholders, [&](const Tensor& each) { return each.device() != device_; }))
    return "its arguments are on several devices";
  // What it keeps would be computed again after a replay, and an effect must not be.
  if (!session.effects.chains().empty() && session.keeps_more_than(trace.results)) return kKeepsTensor;
  return adopt_graph(session, trace.results, caller);
}

std::string Recording::adopt_graph(Session& session, std::span<const Tensor> results, Caller& caller) {
  std::unordered_map<const Node*, std::size_t> places;
  for (std::size_t place = 0; const Tensor& each : session.placeholders)
    places.try_emplace(Handle::node(each), place++);
  for (std::size_t place = session.placeholders.size(); const Tensor& each : caller.outside) {
    const Node* const node = Handle::node(each);
    if (node != nullptr && node->pending() && node->queue == session.queue.get())
      return "a view outside it had to be brought up to date";
    places.try_emplace(node, place++);
  }
  std::vector<Node*> roots;
  for (const Tensor& result : results) {
    Node* const node = Handle::node(result);
    if (!node->pending() || places.contains(node)) continue;
    if (node->queue != session.queue.get()) return "it records on another stream";
    roots.push_back(node);
  }
  std::set<const Node*> first_tokens;
  for (const auto& [effect, first, last] : session.effects.chains()) {
    if (!last.node()->pending()) continue;  // Its one call was refused.
    first_tokens.insert(first.node());
    roots.push_back(last.node());
  }

  Cut cut;
  {
    const Queue::Lock lock(*session.queue);
    cut.collect(roots, fusion_enabled());
  }
  if (cut.has_failed_input()) return "it reads a tensor that has failed";
  graph_ = cut.graph();
  key_.assign(cut.key().begin(), cut.key().end());
  std::unordered_map<const Node*, OpId> ids(graph_.ops.size());
  for (OpId id = 0; id < std::ssize(graph_.ops); ++id) {
    const Cut::Entry& entry = cut.entries()[id];
    graph_.ops[id].output = graph_.ops[id].any_order = graph_.ops[id].donated = false;
    if (!entry.is_immediate()) ids[entry.node] = id;
    if (entry.kind == OpKind::Constant) constants_.push_back(id);
    if (entry.kind != OpKind::Input || first_tokens.contains(entry.node)) continue;
    const auto found = places.find(entry.node);
    if (found == places.end()) {
      fixed_inputs_.emplace_back(id, Handle::share(entry.node));
      continue;
    }
    inputs_.push_back({id, found->second});
    if (found->second >= session.placeholders.size())
      surroundings_.rely_on_layout(found->second - session.placeholders.size(), *entry.node);
  }

  const auto id_of = [&](const Tensor& tensor) {
    const auto found = ids.find(Handle::node(tensor));
    return found != ids.end() ? found->second : kNoOp;
  };
  for (const Tensor& result : results) {
    if (const auto found = places.find(Handle::node(result)); found != places.end()) {
      results_.push_back({.input = static_cast<std::ptrdiff_t>(found->second)});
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
  find_state();
  for (const auto& [effect, first, last] : session.effects.chains()) {
    if (!last.node()->pending()) continue;
    chains_.push_back({effect, ids.at(first.node()), ids.at(last.node())});
    graph_.ops[outputs_.emplace_back(chains_.back().last)].output = true;
  }
  is_brief_ = device_ == Device::cpu() && is_brief(graph_);
  return {};
}

/// Nothing says which result replaces an argument that was moved in, so any of its dtype and size may.
void Recording::find_state() {
  const auto type_of = [&](OpId id) {
    return std::pair(graph_.ops[id].dtype, graph_.ops[id].shape.elements());
  };
  std::set<std::pair<DType, std::int64_t>> input_types;
  std::set<std::pair<DType, std::int64_t>> output_types;
  std::set<std::ptrdiff_t> returned;
  for (const Result& result : results_) returned.insert(result.input);
  for (const OpId id : outputs_) output_types.insert(type_of(id));
  for (Input& input : inputs_) {
    input.can_be_donated = !returned.contains(static_cast<std::ptrdiff_t>(input.place));
    input.is_state = output_types.contains(type_of(input.op));
    input_types.insert(type_of(input.op));
  }

  std::vector<bool> feeds_state(graph_.ops.size());
  for (const OpId id : outputs_) feeds_state[id] = input_types.contains(type_of(id));
  for (auto id = static_cast<OpId>(graph_.ops.size()); id-- > 0;) {
    if (!feeds_state[id]) continue;
    if (is_lookup(graph_.ops[id].kind)) state_lookups_.push_back(id);
    for (const OpId operand : graph_.ops[id].operands) feeds_state[operand] = true;
  }
}

}  // namespace tarry
