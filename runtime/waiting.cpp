#include "runtime/waiting.h"

#include <atomic>

#include "tarry/error.h"

namespace tarry {
namespace {

constinit std::atomic<const WaitHooks*> current_hooks = nullptr;

}  // namespace

void set_wait_hooks(const WaitHooks* hooks) { current_hooks = hooks; }

void stop_if_host_gives_up() {
  const WaitHooks* const hooks = current_hooks.load(std::memory_order_acquire);
  if (hooks != nullptr && hooks->gives_up != nullptr && hooks->gives_up())
    throw Error(ErrorKind::Value, "its computation was interrupted");
}

void Wait::begin() noexcept {
  hooks_ = current_hooks.load(std::memory_order_acquire);
  if (hooks_ != nullptr) token_ = hooks_->begin();
}

}  // namespace tarry
