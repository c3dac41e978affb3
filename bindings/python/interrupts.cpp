#include "interrupts.h"

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <utility>

#include <unistd.h>

#include "tuning.h"

namespace tarry::python {
namespace {

enum class Stage : std::uint8_t { Idle, Timing, Counting, NotCounting };
thread_local Stage stage = Stage::Idle;
thread_local std::int64_t start = 0;

// Only the main thread counts, and Python lets no other thread change the handler meanwhile.
struct sigaction pythons_own;
std::atomic<int> presses = 0;

std::int64_t milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool start_counting() {
  if (gettid() != getpid() || sigaction(SIGINT, nullptr, &pythons_own) != 0) return false;
  const auto handler = pythons_own.sa_handler;
  if ((pythons_own.sa_flags & SA_SIGINFO) != 0 || handler == SIG_DFL || handler == SIG_IGN) return false;
  presses = 0;
  struct sigaction counting = pythons_own;
  counting.sa_handler = [](int signal) {
    ++presses;
    pythons_own.sa_handler(signal);
  };
  return sigaction(SIGINT, &counting, nullptr) == 0;
}

}  // namespace

bool is_interrupted_twice() noexcept {
  if (stage == Stage::Idle) {
    stage = Stage::Timing;
    start = milliseconds();
  } else if (stage == Stage::Timing && milliseconds() - start > kLongFlushMilliseconds) {
    stage = start_counting() ? Stage::Counting : Stage::NotCounting;
  }
  return stage == Stage::Counting && presses >= 2;
}

void stop_counting_interrupts() noexcept {
  if (std::exchange(stage, Stage::Idle) == Stage::Counting) sigaction(SIGINT, &pythons_own, nullptr);
}

}  // namespace tarry::python
