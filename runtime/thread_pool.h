#pragma once

#include <cstdint>
#include <functional>

#include "tarry/settings.h"

namespace tarry {

inline constexpr int kMaxThreads = 256;

enum class TaskOrder : std::uint8_t {
  Forwards,
  /// Against the order of the job before, since what each thread touched last is still in its caches.
  ToAndFro,
};

using TaskFunction = void (*)(const void* context, std::int64_t task, int thread);
void run_tasks(std::int64_t count, int thread_limit, TaskOrder order, TaskFunction function,
               const void* context);

/// Calls `body(task, thread)` for each task below `count`, on this thread and on the workers that are idle.
/// It never waits for a busy worker. `thread` is below `thread_limit`, and no two calls at once share it.
/// Each thread starts on its own run of the tasks, so that repeated work finds its data in the same cache.
/// `body` must not throw.
template <class Body>
void parallel_for(std::int64_t count, int thread_limit, const Body& body,
                  TaskOrder order = TaskOrder::Forwards) {
  if (count == 1) return body(0, 0);
  const TaskFunction call = [](const void* context, std::int64_t task, int thread) {
    (*static_cast<const Body*>(context))(task, thread);
  };
  run_tasks(count, thread_limit, order, call, &body);
}

template <class Body>
void parallel_for(std::int64_t count, const Body& body) {
  parallel_for(count, count > 1 ? threads() : 1, body);
}

/// For compiling: a few long tasks that may throw, and that need much stack and memory. They all run, and the
/// first one's exception is then thrown again.
void parallel_for_or_throw(std::int64_t count, const std::function<void(std::int64_t task)>& body);

}  // namespace tarry
