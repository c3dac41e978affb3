#include "streams/replay_plan.h"

#include "fusion/optimizer.h"
#include "runtime/counters.h"
#include "streams/queue.h"
#include "streams/thread_state.h"
#include "tarry/settings.h"

namespace tarry {

std::unique_ptr<ReplayPlan::Runner> ReplayPlan::take_runner(std::span<const std::int64_t> parameters) {
  std::unique_ptr<Runner> runner;
  if (const std::lock_guard lock(mutex_); !idle_runners_.empty()) {
    runner = std::move(idle_runners_.back());
    idle_runners_.pop_back();
    return runner;
  }
  const Queue::Lock lock(*this_thread().queue(device));  // So that a fork waits for the compiler.
  runner.reset(new Runner{{plan, backend_for(device), parameters}});
  runner->frame.slots.resize(plan.owners.size());
  return runner;
}

void ReplayPlan::return_runner(std::unique_ptr<Runner> runner) {
  const std::lock_guard lock(mutex_);
  try {
    idle_runners_.push_back(std::move(runner));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next replay makes another.
  }
}

std::shared_ptr<ReplayPlan> ReplayPlans::plan_for(const Graph& graph, std::vector<std::uint32_t> key,
                                                  Device device, bool& is_new) {
  for (const GraphOp& op : graph.ops) key.push_back((op.output ? 1 : 0) | (op.donated ? 2 : 0));
  std::unique_lock lock(mutex_);
  std::erase_if(plans_, [](const auto& plan) { return plan.expired(); });
  const std::vector<std::weak_ptr<ReplayPlan>> known = plans_;
  lock.unlock();

  std::vector<std::int64_t> sizes;
  for (const auto& each : known) {
    auto other = each.lock();
    if (other && other->device == device && other->key == key &&
        other->plan.sizes.evaluate(graph.parameters, sizes))
      return other;
  }
  auto made = std::make_shared<ReplayPlan>(device, std::move(key),
                                           optimize(graph, backend_for(device).target(), fusion_enabled()));
  count(&Stats::plans_built);
  is_new = true;
  lock.lock();
  plans_.push_back(made);
  return made;
}

}  // namespace tarry
