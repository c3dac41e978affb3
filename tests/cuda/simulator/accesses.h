#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tests/cuda/simulator/entry.h"
#include "tests/cuda/simulator/machine.h"

// Checks every memory access of the running kernel. It must be aligned to its size, and lie in a thread's
// stack, in an allocation that a parameter points into, or in shared memory. Shared memory must be written
// before it is read, and two threads may use a byte that one of them writes only with a barrier between.

namespace simulator {

void watch_kernel(const Entry& entry, std::vector<Allocation> reachable, std::span<const char> stacks,
                  std::size_t dynamic_bytes);
void watch_block();
void watch_barrier();
void watch_thread(int thread);

/// Those made since it was last asked.
std::uint64_t take_access_count();

}  // namespace simulator
