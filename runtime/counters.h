#pragma once

#include <atomic>
#include <cstdint>

#include "tarry/stats.h"

namespace tarry {

/// The process's counters. Touch them only through the functions below.
inline constinit Stats counters;

/// Adds to a counter, and returns its new value.
inline std::int64_t count(std::int64_t Stats::* counter, std::int64_t amount = 1) {
  return std::atomic_ref(counters.*counter).fetch_add(amount, std::memory_order_relaxed) + amount;
}

inline std::int64_t counted(std::int64_t Stats::* counter) {
  return std::atomic_ref(counters.*counter).load(std::memory_order_relaxed);
}

/// Counts memory that came into use or, if negative, went out of it.
void count_live(std::int64_t bytes);

/// A steady clock, in nanoseconds.
std::int64_t now();

}  // namespace tarry
