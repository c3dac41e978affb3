// The part of Recording that runs its kernels on a call's inputs.

#include <algorithm>
#include <unordered_set>

#include "streams/index_checks.h"
#include "streams/queue.h"
#include "streams/recording.h"
#include "streams/storage.h"
#include "streams/thread_state.h"
#include "streams/tuning.h"

namespace tarry {
namespace {

bool is_given_up(const Tensor& tensor) {
  return Handle::node(tensor)->references.load(std::memory_order_acquire) == 1;
}
bool is_given_away(const Tensor& tensor) {
  return is_given_up(tensor) && owns_its_memory(*Handle::node(tensor));
}

/// The inputs whose memory a run that failed has put to another use. One that has only had some of its own
/// rows written is not among them.
std::unordered_set<OpId> overwritten_inputs(const Plan& plan, const Graph& graph, const Frame& frame) {
  std::unordered_set<OpId> not_run;
  for (const Frame::Failure& failure : frame.failures) {
    if (!failure.has_run) not_run.insert(failure.op);
  }
  std::vector<OpId> first_owner(plan.owners.size());
  for (OpId id = 0; id < std::ssize(first_owner); ++id) first_owner[id] = id;
  std::unordered_set<OpId> overwritten;
  for (const Step& step : plan.steps) {
    for (const Allocation& allocation : step.allocations) {
      const OpId owner = plan.owners[allocation.op];
      if (allocation.kind != Allocation::Kind::Reuse || not_run.contains(owner)) continue;
      first_owner[allocation.op] = first_owner[allocation.source];
      const GraphOp& op = graph.ops[owner];
      const bool writes_rows = op.kind == OpKind::Update || op.kind == OpKind::Scatter;
      if (!writes_rows || op.operands[0] != allocation.source) overwritten.insert(first_owner[allocation.op]);
    }
  }
  return overwritten;
}

}  // namespace

void store_writes(Caller& caller, std::span<const std::size_t> written, std::span<Tensor> versions) {
  for (auto version = versions.begin(); const std::size_t place : written) {
    Tensor& input = caller.input(place);
    version->requires_grad() ? void(input = std::move(*version)) : Handle::swap_nodes(input, *version);
    *version++ = {};
  }
}

std::vector<Tensor> Recording::run(Caller& caller, ReplayPlans& plans, bool is_first) {
  const auto turns = chains_.empty() ? nullptr : std::make_unique<ReplayTurns>(chains_, graph_, device_);
  caller.release_written();
  bool plan_is_new = false;
  const Variant& variant = variant_for(caller, can_write_in_place(caller), plans, plan_is_new);
  std::unique_ptr<ReplayPlan::Runner> runner = variant.plan->take_runner(graph_.parameters);
  prepare(*runner, is_first);
  Frame& frame = runner->frame;
  {
    const Queue::Lock lock(*this_thread().queue(device_), /*brief=*/is_brief_ && !is_first && !is_watched());
    bind(frame, variant, caller, lock.executor());
    if (turns) turns->bind(frame, lock.executor());
    const auto give = [&] {
      lock.execute(runner->executable, frame, FlushCause::Replay, plan_is_new,
                   [&] { return graph_of(variant.donated); });
    };
    lock.executor().replay(runner->memo, std::cref(give));
    for (const OpId id : outputs_) {
      if (frame.slots[id].owned) lock.executor().publish(*frame.slots[id].owned);
    }
  }
  if (turns) turns->hand_on(frame);
  std::vector<Tensor> results = take_results(frame, caller);
  // What a debugging mode finds is in values that were computed, and is thrown when they are read.
  const auto spoils = [](const Frame::Failure& failure) {
    return !failure.has_run || failure.kind == ErrorKind::Index;
  };
  if (std::ranges::any_of(frame.failures, spoils)) rescue_state(frame, variant, caller, results);
  variant.plan->return_runner(std::move(runner));
  store_writes(caller, written_, std::span(results).last(written_.size()));
  results.resize(results.size() - written_.size());
  return results;
}

/// State is donated only if every index behind its next version is proved to be in range.
bool Recording::can_write_in_place(Caller& caller) const {
  const auto is_at_stake = [&](const Input& input) {
    return input.is_state && is_given_away(caller.input(input.place));
  };
  if (state_lookups_.empty() || std::ranges::none_of(inputs_, is_at_stake)) return true;
  const auto node_of = [&](OpId id) -> const Node& {
    const auto input = std::ranges::lower_bound(inputs_, id, {}, &Input::op);
    if (input != inputs_.end() && input->op == id) return *Handle::node(caller.input(input->place));
    return *Handle::node(
        std::ranges::lower_bound(fixed_inputs_, id, {}, &std::pair<OpId, Tensor>::first)->second);
  };
  const Queue::Lock lock(*this_thread().queue(device_), /*brief=*/device_ == Device::cpu());
  return lookups_hold(graph_, state_lookups_, lock.executor(), std::cref(node_of));
}

const Recording::Variant& Recording::variant_for(Caller& caller, bool in_place, ReplayPlans& plans,
                                                 bool& plan_is_new) {
  const auto is_donated = [&](const Input& input) {
    return in_place && input.can_be_donated && is_given_away(caller.input(input.place));
  };
  int count = 0;
  for (const Variant* known = newest_variant_.load(std::memory_order_acquire); known != nullptr;
       known = known->older.get()) {
    if (std::ranges::equal(known->donated, inputs_, {}, {}, is_donated)) return *known;
    ++count;
  }
  if (count >= kMostDonationVariants && in_place)
    return variant_for(caller, /*in_place=*/false, plans, plan_is_new);

  auto made = std::make_unique<Variant>();
  std::ranges::transform(inputs_, std::back_inserter(made->donated), is_donated);
  made->plan = plans.plan_for(graph_of(made->donated), key_, device_, plan_is_new);
  const std::lock_guard lock(mutex_);
  made->older = std::move(variants_);
  variants_ = std::move(made);
  newest_variant_.store(variants_.get(), std::memory_order_release);
  return *variants_;
}

Graph Recording::graph_of(const std::vector<bool>& donated) const {
  Graph graph = graph_;
  for (std::size_t input = 0; input < inputs_.size(); ++input)
    graph.ops[inputs_[input].op].donated = donated[input];
  return graph;
}

void Recording::prepare(ReplayPlan::Runner& runner, bool is_first) const {
  Frame& frame = runner.frame;
  frame.failures.clear();
  if (std::exchange(runner.fitted_to, id_) != id_) {
    runner.executable.fit(graph_.parameters);
    for (const OpId id : constants_) frame.slots[id].constant = graph_.ops[id].immediate;
  }
  if (is_first) return;
  for (const auto& [constants, redraw] : draws_) {
    const std::vector<std::uint64_t> bits = redraw();
    for (std::size_t place = 0; place < constants.size(); ++place) {
      if (constants[place] != kNoOp) frame.slots[constants[place]].constant = bits[place];
    }
  }
}

void Recording::bind(Frame& frame, const Variant& variant, Caller& caller, Executor& executor) const {
  for (auto donated = variant.donated.begin(); const Input& input : inputs_) {
    const Storage& storage = Handle::node(caller.input(input.place))->storage;
    frame.bind(input.op, storage, executor);
    // The input keeps its buffer too, in case the run fails before it is written.
    if (*donated++) frame.slots[input.op].owned = storage.buffer;
  }
  for (const auto& [id, tensor] : fixed_inputs_) frame.bind(id, Handle::node(tensor)->storage, executor);
}

std::vector<Tensor> Recording::take_results(Frame& frame, Caller& caller) const {
  const auto errors =
      frame.failures.empty() ? std::vector<std::shared_ptr<const Error>>() : frame.errors(graph_);
  std::vector<Tensor> results;
  results.reserve(results_.size());
  for (const auto& [id, input, fixed] : results_) {
    if (id == kNoOp) {
      results.push_back(input >= 0 ? Handle::share(Handle::node(caller.input(input))) : fixed);
      continue;
    }
    const GraphOp& op = graph_.ops[id];
    results.push_back(from_storage({frame.slots[id].owned}, op.shape, op.dtype, device_, op.site));
    if (!errors.empty() && errors[id]) mark_failed(results.back(), errors[id]);
  }
  for (const OpId id : outputs_) frame.slots[id].owned = {};
  return results;
}

/// A failed result is thrown when it is read, unless it would replace state. That is thrown now, and the
/// caller keeps its inputs.
void Recording::rescue_state(const Frame& frame, const Variant& variant, Caller& caller,
                             std::span<Tensor> results) const {
  const std::span versions = results.last(written_.size());
  const auto replaces_state = [&](const Tensor& result) {
    const auto is_replaced = [&](const Input& input) {
      const Tensor& state = caller.input(input.place);
      return is_given_up(state) && state.dtype() == result.dtype() && state.size() == result.size();
    };
    return Handle::node(result)->error &&
           (&result >= versions.data() || std::ranges::any_of(inputs_, is_replaced));
  };
  const auto failed = std::ranges::find_if(results, replaces_state);
  if (failed == results.end()) return;
  const std::shared_ptr<const Error> error = Handle::node(*failed)->error;

  const std::unordered_set<OpId> overwritten = overwritten_inputs(variant.plan->plan, graph_, frame);
  for (const Input& input : inputs_) {
    if (!overwritten.contains(input.op)) continue;
    const auto written = std::ranges::find(written_, input.place);
    written != written_.end()
        ? store_writes(caller, {&*written, 1}, versions.subspan(written - written_.begin(), 1))
        : mark_failed(caller.input(input.place), error);
  }
  throw Error(*error);
}

}  // namespace tarry
