#pragma once

#include <cstdint>
#include <vector>

#include "graph/program.h"

// A GPU does 64-bit arithmetic in several instructions and twice the registers. So kernels compute their
// indices in 32 bits, and a launch whose sizes do not prove that safe takes a 64-bit twin.

namespace tarry::cuda {

enum class IndexWidth : std::uint8_t { Narrow, Wide };

/// Threads count a little past the end of an axis, so some room is left.
inline constexpr std::int64_t kLargestNarrowIndex = (std::int64_t{1} << 31) - (1 << 22);

/// By value: whether it is made of counters, sizes and checked indices alone, and so has a known bound.
std::vector<bool> find_indices(const Program& program);

/// Whether every index, and every partial sum on the way to it, fits in 32 bits at this launch.
IndexWidth width_needed(const Program& program, const std::vector<bool>& indices,
                        const std::int64_t* arguments);

}  // namespace tarry::cuda
