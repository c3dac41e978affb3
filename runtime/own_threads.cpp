#include "runtime/own_threads.h"

#include <csignal>
#include <cstdint>
#include <exception>

#include "runtime/float_mode.h"
#include "tarry/error.h"

namespace tarry {
namespace {

constexpr std::size_t kOwnStackBytes = 4 << 20;
constexpr std::size_t kDeepStackBytes = 1 << 20;

struct Stack {
  std::uintptr_t lowest = 0;
  std::size_t bytes = 0;
};

Stack stack_of_this_thread() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  std::size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<std::uintptr_t>(lowest), bytes};
}

/// False on a fibre too, whose stack lies outside the thread's and has no known size.
bool has_deep_stack() {
  thread_local const Stack stack = stack_of_this_thread();
  const std::uintptr_t left = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - stack.lowest;
  return left >= kDeepStackBytes && left <= stack.bytes;
}

}  // namespace

std::optional<pthread_t> start_own_thread(void* (*run)(void*), void* argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kOwnStackBytes);

  // A new thread inherits the mode and the mask. Signals are the host program's business.
  const DefaultFloatMode mode;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&all, fault);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
  return started ? std::optional(thread) : std::nullopt;
}

void on_deep_stack(const std::function<void()>& work) {
  if (has_deep_stack()) return work();
  struct Errand {
    const std::function<void()>& work;
    std::exception_ptr error;
  } errand{work, nullptr};
  const auto run = [](void* argument) -> void* {
    Errand& given = *static_cast<Errand*>(argument);
    try {
      given.work();
    } catch (...) {
      given.error = std::current_exception();
    }
    return nullptr;
  };
  const auto thread = start_own_thread(run, &errand);
  if (!thread)
    throw Error(ErrorKind::Memory, "this stack is too small to compile on, and no thread can be started");
  pthread_join(*thread, nullptr);
  if (errand.error) std::rethrow_exception(errand.error);
}

}  // namespace tarry
