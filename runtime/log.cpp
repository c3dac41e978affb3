#include "runtime/log.h"

#include <atomic>
#include <memory>
#include <mutex>

#include "runtime/fork.h"
#include "tarry/error.h"

namespace tarry {
namespace {

constexpr int kSilent = static_cast<int>(LogLevel::Warning) + 1;
constinit std::atomic<int> least_level = kSilent;

struct Listener {
  Listener() { hold_across_fork(mutex, LockRank::Leaf); }

  std::mutex mutex;
  std::shared_ptr<const LogCallback> callback;
};

Listener& listener() {
  static Listener current;
  return current;
}

}  // namespace

void set_log_callback(LogCallback callback, LogLevel least) {
  if (least > LogLevel::Warning)
    throw Error(ErrorKind::Value,
                fmt::format("set_log_callback: {} is no log level", static_cast<int>(least)));
  auto other = callback ? std::make_shared<const LogCallback>(std::move(callback)) : nullptr;
  const std::lock_guard lock(listener().mutex);
  least_level = other ? static_cast<int>(least) : kSilent;
  listener().callback.swap(other);
}

bool is_logged(LogLevel level) {
  return static_cast<int>(level) >= least_level.load(std::memory_order_relaxed);
}

void send_to_log(LogLevel level, std::string_view message) noexcept {
  std::unique_lock lock(listener().mutex);
  const auto callback = listener().callback;
  lock.unlock();
  try {
    if (callback) (*callback)(level, message);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a log that fails must not fail the work that it describes.
  }
}

}  // namespace tarry
