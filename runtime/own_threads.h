#pragma once

#include <functional>
#include <optional>

#include <pthread.h>

namespace tarry {

/// Starts a thread, unless the system refuses. It inherits none of the caller's signals, stack limit or
/// floating-point mode.
std::optional<pthread_t> start_own_thread(void* (*run)(void*), void* argument);

/// For planning and compiling, which need more stack than a host's small thread or fibre has. If little is
/// left here, `work` runs on a thread of its own while this one waits. What it throws is thrown here.
void on_deep_stack(const std::function<void()>& work);

}  // namespace tarry
