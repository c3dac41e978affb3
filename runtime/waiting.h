#pragma once

#include "tarry/control.h"

namespace tarry {

/// Tells the host program's `WaitHooks`, if it has any, that this thread is busy from `begin` until it ends.
class Wait {
 public:
  Wait() = default;
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait() { end(); }

  void begin() noexcept;
  void end() noexcept {
    if (token_ != nullptr) hooks_->end(token_);
    token_ = nullptr;
  }

 private:
  const WaitHooks* hooks_ = nullptr;
  void* token_ = nullptr;
};

/// Throws if the host program wants this thread's flush to stop.
void stop_if_host_gives_up();

}  // namespace tarry
