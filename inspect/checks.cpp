// The switches of the debugging checks, and the observer that runs them.

#include <atomic>
#include <mutex>

#include "graph/fail.h"
#include "inspect/first_difference.h"
#include "inspect/first_nan.h"
#include "inspect/wording.h"
#include "runtime/environment.h"
#include "tarry/debug.h"

namespace tarry {
namespace {

using namespace inspect;

constexpr const char* kNanVariable = "TARRY_CHECK_NAN";
constexpr const char* kFusionVariable = "TARRY_CHECK_FUSION";

struct Switches {
  std::atomic<bool> nan = environment_flag(kNanVariable).value_or(false);
  std::atomic<bool> fusion = environment_flag(kFusionVariable).value_or(false);
};

/// Throws, each time, if a variable is unreadable.
Switches& switches() {
  static Switches current;
  return current;
}

class Checker final : public Observer {
 public:
  void flush_started(const Flush& flush) override {
    guarded([&] { check_.reset(new Check{switches().nan, switches().fusion, Rerun(flush)}); });
  }

  void step_ran(const Flush& flush, int step, std::int64_t /*start*/, std::int64_t /*end*/) override {
    if (!check_) return;
    guarded([&] { check_->rerun.keep_effects(flush, step); });
    if (!check_->for_fusion) return;
    const Step& ran = flush.plan.steps[step];
    for (const Allocation& allocation : ran.allocations) {
      const OpId id = allocation.op;
      const bool may_be_unwritten = ran.kind == StepKind::Extern && !ran.call.is_read[id - ran.ops.front()];
      if (flush.plan.owners[id] != id || may_be_unwritten) continue;
      check_->stored.insert_or_assign(
          id, stored_value(flush.graph.ops[id], flush.frame.slots[id], flush.executor));
    }
  }

  void flush_finished(const Flush& flush) override {
    const std::unique_ptr<Check> check = std::move(check_);
    std::vector<Frame::Failure>& failures = flush.frame.failures;
    if (!check || !failures.empty()) return;
    guarded([&] {
      if (check->for_fusion) failures = find_first_difference(flush, check->rerun, check->stored);
      if (check->for_nan && failures.empty()) failures = find_first_nans(flush, check->rerun);
    });
    for (Frame::Failure& failure : failures) {
      const CallSite& site = flush.graph.ops[failure.blamed].site;
      if (site.scope != 0) failure.problem += ", in " + scope_of(site);
    }
  }

 private:
  struct Check {
    bool for_nan;
    bool for_fusion;
    Rerun rerun;
    std::map<OpId, Elements> stored{};
  };

  /// An `Error` fails the flush's results and leaves its stream usable.
  static void guarded(const auto& work) {
    try {
      work();
    } catch (const std::bad_alloc&) {
      throw Error(ErrorKind::Memory, "no memory to check it");
    }
  }

  /// That of the flush that this thread is running.
  static inline thread_local std::unique_ptr<Check> check_;
};

void watch(bool wanted) {
  static const auto checker = std::make_shared<Checker>();
  wanted ? add_observer(checker) : remove_observer(*checker);
}

void set_check(std::atomic<bool>& which, bool enabled) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  which = enabled;
  watch(switches().nan || switches().fusion);
}

[[gnu::constructor]] void check_if_asked() {
  try {
    if (switches().nan || switches().fusion) watch(true);
  } catch (const Error&) {
    watch(true);  // So that each flush reports it.
  }
}

}  // namespace

void set_check_nan(bool enabled) { set_check(switches().nan, enabled); }
bool check_nan_enabled() { return switches().nan; }

void set_check_fusion(bool enabled) { set_check(switches().fusion, enabled); }
bool check_fusion_enabled() { return switches().fusion; }

}  // namespace tarry
