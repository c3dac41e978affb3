#include "streams/thread_state.h"

#include <pthread.h>

#include "streams/queue.h"
#include "streams/tuning.h"

namespace tarry {
namespace {

#ifdef TARRY_SANITIZED
constexpr int kSpareNodes = 0;  // Reuse would hide a use after free.
#else
constexpr int kSpareNodes = kMostSpareNodes;
#endif

constinit thread_local ThreadState* current = nullptr;

// A key's destructor runs after those of thread-local objects.
[[gnu::noinline]] ThreadState& start_thread() {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, [](void* state) {
      current = nullptr;
      delete static_cast<ThreadState*>(state);
    });
    return created;
  }();
  current = new ThreadState;
  pthread_setspecific(key, current);
  return *current;
}

}  // namespace

ThreadState& this_thread() { return current != nullptr ? *current : start_thread(); }

ThreadState::~ThreadState() {
  while (spare_nodes != nullptr) ::operator delete(std::exchange(spare_nodes, spare_nodes->next));
}

std::shared_ptr<Queue>& ThreadState::open_queue(Device device, std::size_t place) {
  auto opened = Queue::open(device);
  if (queues.size() <= place) queues.resize(place + 1);
  return queues[place] = std::move(opened);
}

void* Node::operator new(std::size_t bytes) {
  ThreadState* const thread = current;
  if (thread == nullptr || thread->spare_nodes == nullptr) return ::operator new(bytes);
  --thread->spare_count;
  return std::exchange(thread->spare_nodes, thread->spare_nodes->next);
}

void Node::operator delete(void* memory) noexcept {
  ThreadState* const thread = current;
  if (thread == nullptr || thread->spare_count >= kSpareNodes) return ::operator delete(memory);
  ++thread->spare_count;
  thread->spare_nodes = new (memory) ThreadState::SpareNode{thread->spare_nodes};
}

}  // namespace tarry
