#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/cuda/simulator/host_compiler.h"

// Runs a kernel's blocks one after another, and each block's threads as fibers. A thread runs until it must
// wait for others, so a warp gets as far ahead of the next as barriers allow. Every other launch starts from
// the last block and the last thread, so that nothing can rely on an order.

namespace simulator {

struct Dimensions {
  unsigned x, y, z;
  std::uint64_t count() const { return std::uint64_t{x} * y * z; }
};

/// Throws a refusal if a thread breaks a rule. Each parameter has a word of its own.
void run_kernel(Function& function, int device, Dimensions grid, Dimensions block, unsigned shared_bytes,
                std::vector<std::uint64_t> parameters);

/// Ends the running kernel, from one of its threads.
[[noreturn]] void abort_kernel(int status, const std::string& reason);

/// Whether it is in `threadIdx` or one of its kin.
bool is_thread_position(const char* at);

}  // namespace simulator
