#pragma once

#include <atomic>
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

/// A mutex that a forked child finds unlocked, for one that comes and goes and so cannot be held across
/// `fork`. What it guards must be whole at every instant.
class ForkSafeMutex {
 public:
  bool try_lock() {
    return locked_in_.exchange(fork_generation(), std::memory_order_acquire) != fork_generation();
  }
  void lock() {
    while (!try_lock()) locked_in_.wait(fork_generation(), std::memory_order_relaxed);
  }
  void unlock() {
    locked_in_.store(kUnlocked, std::memory_order_release);
    locked_in_.notify_one();
  }

 private:
  static constexpr int kUnlocked = -1;
  std::atomic<int> locked_in_ = kUnlocked;  ///< A `fork_generation`.
};

}  // namespace tarry
