#pragma once

#include <cstdint>

#include "bindings.h"
#include "tarry/stream.h"

// `with Stream():`, `with name_scope():` and `with no_grad():` belong to a task, and several tasks take turns
// on one thread. So the open scopes are kept in a context variable. The library keeps its own copy for each
// thread, and `follow_task` brings that up to date when another task has begun to run.

namespace tarry::python {

/// CPython numbers its threads, and counts each one's switches from one context to another.
struct TaskId {
  std::uint64_t thread = 0;
  std::uint64_t context = 0;
};
inline constinit TaskId followed_task;  ///< Under the GIL.

void switch_task(const PyThreadState* thread) noexcept;

/// Call it before the library uses the current stream, device, name or gradient mode. `here` does.
inline void follow_task(const PyThreadState* thread = PyThreadState_Get()) noexcept {
  if (thread->id != followed_task.thread || thread->context_ver != followed_task.context) [[unlikely]]
    switch_task(thread);
}

/// Whether this task is inside a function that `grad` differentiates.
bool is_differentiating();

/// While it lives, this task notes gradients and `is_differentiating`.
class Differentiating {
 public:
  Differentiating();
  ~Differentiating();
  Differentiating(const Differentiating&) = delete;
  Differentiating& operator=(const Differentiating&) = delete;
};

/// `Stream.__enter__` and `Stream.__exit__`.
Stream enter_stream(nb::pointer_and_handle<Stream> self);
void leave_stream(nb::handle self, const nb::args& error);

}  // namespace tarry::python
