#include "runtime/counters.h"

#include <chrono>

namespace tarry {

void count_live(std::int64_t bytes) {
  const std::int64_t live = count(&Stats::bytes_live, bytes);
  const std::atomic_ref peak(counters.bytes_peak);
  std::int64_t known = peak.load(std::memory_order_relaxed);
  while (known < live && !peak.compare_exchange_weak(known, live, std::memory_order_relaxed)) {
  }
}

std::int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Stats stats() {
  Stats copy;
  for (const auto& [name, counter] : kCounters) copy.*counter = counted(counter);
  return copy;
}

void reset_peak_memory() {
  std::atomic_ref(counters.bytes_peak).store(counted(&Stats::bytes_live), std::memory_order_relaxed);
}

}  // namespace tarry
