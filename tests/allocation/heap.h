#pragma once

#include <atomic>
#include <cstdint>

namespace tarry::testing {

/// This program replaces the global `operator new` with one that counts, and that fails on request.
struct Heap {
  std::atomic<std::int64_t> countdown;  ///< The allocation that takes it to zero fails.
  std::atomic<bool> stays_out;          ///< And so does each one after it.
  std::atomic<std::int64_t> failures;
  std::atomic<std::int64_t> blocks;  ///< In use.
  std::atomic<std::int64_t> bytes;   ///< Ever asked for.
};
inline constinit Heap heap{};

}  // namespace tarry::testing
