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

std::int64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

Stats stats() {
  Stats copy;
  for (const auto counter :
       {&Stats::flushes, &Stats::plans_built, &Stats::kernels_launched, &Stats::kernels_compiled,
        &Stats::kernels_loaded, &Stats::compile_nanoseconds, &Stats::bytes_moved, &Stats::copies_forced,
        &Stats::allocations, &Stats::system_allocations, &Stats::bytes_live, &Stats::bytes_peak,
        &Stats::bytes_pooled}) {
    copy.*counter = counted(counter);
  }
  return copy;
}

void reset_peak_memory() {
  std::atomic_ref(counters.bytes_peak).store(counted(&Stats::bytes_live), std::memory_order_relaxed);
}

}  // namespace tarry
