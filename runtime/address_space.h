#pragma once

#include <cstdint>

// Under `ulimit -v`, or where the system does not overcommit, memory is refused long before it is full.

namespace tarry {

/// Whether the system would give this much now.
bool can_map(std::int64_t bytes);

/// Whether every thread could compile at once. Each needs a compiler's memory, and the C library reserves up
/// to 128 MiB for a thread at its first allocation.
bool has_room_to_compile_in_parallel();

}  // namespace tarry
