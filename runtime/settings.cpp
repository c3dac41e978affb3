#include "tarry/settings.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "graph/fail.h"
#include "runtime/cpu_allowance.h"
#include "runtime/environment.h"
#include "runtime/fork.h"
#include "runtime/thread_pool.h"

namespace tarry {
namespace {

constexpr std::int64_t kLongestQueue = 1 << 24;

std::string default_cache_dir() {
  if (auto chosen = environment_text("TARRY_CACHE_DIR")) return *chosen;
  if (auto caches = environment_text("XDG_CACHE_HOME"); caches && caches->starts_with('/')) {
    return *caches + "/tarry";
  }
  const auto home = environment_text("HOME");
  return home && !home->empty() ? *home + "/.cache/tarry" : "";
}

struct Settings {
  Settings() { hold_across_fork(mutex, LockRank::Leaf); }

  std::atomic<bool> fusion = environment_flag("TARRY_FUSION").value_or(true);
  std::atomic<int> threads = static_cast<int>(
      environment_integer("TARRY_THREADS", 1, kMaxThreads).value_or(std::min(cpu_allowance(), kMaxThreads)));
  std::mutex mutex;
  std::string cache_dir = default_cache_dir();
};

Settings& settings() {
  static Settings current;
  return current;
}

constinit std::atomic<std::int64_t> queue_ops = QueueLimits{}.ops;
constinit std::atomic<std::int64_t> queue_bytes = QueueLimits{}.bytes;

}  // namespace

void set_fusion(bool enabled) { settings().fusion = enabled; }
bool fusion_enabled() { return settings().fusion; }

void set_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    throw Error(ErrorKind::Value, fmt::format("set_threads: {} is not from 1 to {}", count, kMaxThreads));
  }
  settings().threads = count;
}
int threads() { return settings().threads; }

void set_cache_dir(const std::string& path) {
  const std::lock_guard lock(settings().mutex);
  settings().cache_dir = path;
}
std::string cache_dir() {
  const std::lock_guard lock(settings().mutex);
  return settings().cache_dir;
}

void set_queue_limits(QueueLimits limits) {
  if (limits.ops < 1 || limits.ops > kLongestQueue || limits.bytes < 1) {
    throw Error(ErrorKind::Value,
                fmt::format("set_queue_limits: needs 1 to {} ops and at least 1 byte, not {} and {}",
                            kLongestQueue, limits.ops, limits.bytes));
  }
  queue_ops = limits.ops;
  queue_bytes = limits.bytes;
}
QueueLimits queue_limits() { return {queue_ops, queue_bytes}; }

}  // namespace tarry
