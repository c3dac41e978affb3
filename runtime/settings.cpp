#include "tarry/settings.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <mutex>

#include "graph/fail.h"
#include "runtime/buffer_pool.h"
#include "runtime/cpu_allowance.h"
#include "runtime/environment.h"
#include "runtime/fork.h"
#include "runtime/thread_pool.h"
#include "tarry/control.h"
#include "tarry/stats.h"

namespace tarry {
namespace {

constexpr std::int64_t kLongestQueue = 1 << 24;
constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

std::string default_cache_dir() {
  if (auto chosen = environment_text("TARRY_CACHE_DIR")) return *chosen;
  if (auto caches = environment_text("XDG_CACHE_HOME"); caches && caches->starts_with('/')) {
    return *caches + "/tarry";
  }
  const auto home = environment_text("HOME");
  return home && !home->empty() ? *home + "/.cache/tarry" : "";
}

int default_threads() {
  if (const auto chosen = environment_integer("TARRY_THREADS", 1, kMaxThreads))
    return static_cast<int>(*chosen);
  // Schedulers and joblib set this one. Of a list such as "4,2" the first counts. Nonsense is OpenMP's to
  // refuse.
  const std::int64_t shared =
      std::strtol(environment_text("OMP_NUM_THREADS").value_or("").c_str(), nullptr, 10);
  return static_cast<int>(std::min<std::int64_t>(shared > 0 ? shared : cpu_allowance(), kMaxThreads));
}

struct Settings {
  Settings() { hold_across_fork(mutex, LockRank::Leaf); }

  std::atomic<bool> fusion = environment_flag("TARRY_FUSION").value_or(true);
  std::atomic<int> threads = default_threads();
  std::atomic<std::int64_t> memory_limit =
      environment_integer("TARRY_MEMORY_LIMIT", 0, kNoLimit).value_or(kNoLimit);
  std::atomic<bool> cache_read_only = environment_flag("TARRY_CACHE_READ_ONLY").value_or(false);
  std::atomic<bool> compile_allowed = environment_flag("TARRY_COMPILE").value_or(true);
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

void set_cache_read_only(bool read_only) { settings().cache_read_only = read_only; }
bool cache_read_only() { return settings().cache_read_only; }

void set_compile_allowed(bool allowed) { settings().compile_allowed = allowed; }
bool compile_allowed() { return settings().compile_allowed; }

void set_memory_limit(std::optional<std::int64_t> bytes) {
  if (bytes && *bytes < 0)
    throw Error(ErrorKind::Value, fmt::format("set_memory_limit: {} is negative", *bytes));
  settings().memory_limit = bytes.value_or(kNoLimit);
  while (bytes && stats().bytes_live + stats().bytes_pooled > *bytes && make_room()) {
  }
}
std::optional<std::int64_t> memory_limit() {
  const std::int64_t bytes = settings().memory_limit;
  return bytes == kNoLimit ? std::nullopt : std::optional(bytes);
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
