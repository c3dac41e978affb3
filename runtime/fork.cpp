#include "runtime/fork.h"

#include <array>
#include <vector>

#include <pthread.h>

namespace tarry {
namespace {

/// The mutexes of one rank. Each rank has its own guard, since a leaf may be added under a queue's lock.
struct Rank {
  std::mutex guard;
  std::vector<std::mutex*> mutexes;
};
constinit std::array<Rank, 2> ranks;
constinit int generation = 0;

void lock_all() {
  for (Rank& rank : ranks) {
    rank.guard.lock();
    for (std::mutex* mutex : rank.mutexes) mutex->lock();
  }
}

void unlock_all() {
  for (Rank& rank : ranks) {
    for (std::mutex* mutex : rank.mutexes) mutex->unlock();
    rank.guard.unlock();
  }
}

[[gnu::constructor]] void install_handlers() {
  pthread_atfork(lock_all, unlock_all, [] {
    ++generation;
    unlock_all();
  });
}

}  // namespace

void hold_across_fork(std::mutex& mutex, LockRank rank) {
  Rank& peers = ranks[static_cast<int>(rank)];
  const std::lock_guard lock(peers.guard);
  peers.mutexes.push_back(&mutex);
}

int fork_generation() { return generation; }

}  // namespace tarry
