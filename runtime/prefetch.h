#pragma once

namespace tarry {

/// Starts to bring the address's line into the cache. The address need not be valid.
inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");  // GCC drops a loop, or a whole function, that only prefetches.
}

}  // namespace tarry
