#include "runtime/waiting.h"

#include <atomic>

namespace tarry {
namespace {

constinit std::atomic<const WaitHooks*> current_hooks = nullptr;

}  // namespace

void set_wait_hooks(const WaitHooks* hooks) { current_hooks = hooks; }

void Wait::begin() noexcept {
  hooks_ = current_hooks.load(std::memory_order_acquire);
  if (hooks_ != nullptr) token_ = hooks_->begin();
}

}  // namespace tarry
