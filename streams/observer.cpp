#include "streams/observer.h"

#include <algorithm>
#include <mutex>

#include "runtime/fork.h"
#include "tarry/callers.h"

namespace tarry {
namespace {

struct Registry {
  Registry() { hold_across_fork(mutex, LockRank::Leaf); }

  std::mutex mutex;
  std::vector<std::shared_ptr<Observer>> observers;
};

Registry& registry() {
  static Registry all;
  return all;
}

}  // namespace

void add_observer(std::shared_ptr<Observer> observer) {
  const std::lock_guard lock(registry().mutex);
  if (std::ranges::count(registry().observers, observer) == 0)
    registry().observers.push_back(std::move(observer));
  any_observer = true;
}

void remove_observer(const Observer& observer) {
  const std::lock_guard lock(registry().mutex);
  std::erase_if(registry().observers, [&](const auto& known) { return known.get() == &observer; });
  any_observer = !registry().observers.empty();
}

std::vector<std::shared_ptr<Observer>> observers() {
  const std::lock_guard lock(registry().mutex);
  return registry().observers;
}

const std::atomic<bool>& watched_flag() { return any_observer; }

}  // namespace tarry
