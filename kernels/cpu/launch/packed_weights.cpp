#include "kernels/cpu/launch/packed_weights.h"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>

#include "kernels/cpu/gemm_tuning.h"
#include "runtime/buffer_pool.h"
#include "runtime/fork.h"
#include "runtime/log.h"

namespace tarry::cpu {
namespace {

struct Copy {
  BufferRef buffer{};
  /// How many requests get null before it is made. The wait doubles each time that there is no room for
  /// it, so that a program near its limit does not pack and drop it at every step.
  int wait = 1;
  int waited = 0;
  std::list<Copy*>::iterator place{};  ///< In `Registry::made`, while it has a buffer.

  void back_off() {
    wait = std::min(2 * wait, kLongestPackingWait);
    waited = 0;
  }
};

bool drop_newest();

struct Registry {
  Registry() {
    hold_across_fork(mutex, LockRank::Leaf);
    set_copy_dropper(drop_newest);
  }

  std::mutex mutex;  ///< For every `Copy` too, since streams share weights. No buffer is released under it.
  std::list<Copy*> made;  ///< Newest first.
};

Registry& registry() {
  static Registry instance;
  return instance;
}

/// Evicts the newest copy that no kernel is reading. A model reads its weights in a cycle, so LRU would evict
/// each just before its next use.
bool drop_newest() {
  BufferRef dropped;
  {
    const std::lock_guard lock(registry().mutex);
    std::list<Copy*>& made = registry().made;
    const auto idle = std::ranges::find_if(made, [](const Copy* copy) { return copy->buffer->unique(); });
    if (idle == made.end()) return false;
    dropped = std::move((*idle)->buffer);
    (*idle)->back_off();
    made.erase(idle);
  }
  log(LogLevel::Info, "dropping a packed weight, since memory is short");
  return true;
}

/// The copies of one buffer.
struct Copies {
  Copies() = default;
  Copies(const Copies&) = delete;
  Copies& operator=(const Copies&) = delete;
  ~Copies() {
    const std::lock_guard lock(registry().mutex);
    for (const auto& [layout, copy] : by_layout) {
      if (copy.buffer) registry().made.erase(copy.place);
    }
  }

  std::map<std::vector<std::int64_t>, Copy> by_layout;
};

}  // namespace

BufferRef packed_copy(Buffer& source, const std::vector<std::int64_t>& layout, std::int64_t bytes,
                      const std::function<void(std::byte*)>& pack) {
  if (source.access == Access::Shared) return {};
  std::unique_lock lock(registry().mutex);
  if (!source.derived) source.derived = std::make_shared<Copies>();
  auto& copies = static_cast<Copies*>(source.derived.get())->by_layout;
  const std::size_t most = source.access == Access::ReadOnly ? kMostLayoutsInFile : kMostLayouts;
  if (copies.size() == most && !copies.contains(layout)) return {};
  Copy& copy = copies.try_emplace(layout, Copy{.waited = source.is_from_file ? 1 : 0}).first->second;
  if (copy.buffer || copy.waited++ < copy.wait) return copy.buffer;
  lock.unlock();

  BufferRef packed = host_pool().allocate_if_room(bytes);
  if (packed) {
    pack(packed->data);
    source.drop_mapped_pages();
  }
  const std::lock_guard publishing(registry().mutex);
  if (copy.buffer) return copy.buffer;
  if (!packed) {
    copy.back_off();
    return {};
  }
  copy.place = registry().made.insert(registry().made.begin(), &copy);
  return copy.buffer = std::move(packed);
}

}  // namespace tarry::cpu
