#pragma once

#include <cstdint>
#include <mutex>

namespace tarry {

/// A thread that holds a lock takes only locks of a later rank.
enum class LockRank : std::uint8_t { Queue, Leaf };

/// Has `fork` wait for this mutex, so that the child never inherits it locked. It must never be destroyed.
/// All work runs under a queue's lock, so what only that work touches needs no entry of its own.
void hold_across_fork(std::mutex& mutex, LockRank rank);

/// Changes in the child at each fork, which leaves every other thread behind.
int fork_generation();

}  // namespace tarry
