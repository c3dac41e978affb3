#include "kernels/cpu/launch/packed_weights.h"

#include <map>
#include <mutex>

#include "runtime/buffer_pool.h"
#include "tarry/error.h"

namespace tarry::cpu {
namespace {

/// A mapped file is one buffer with many weights in it. A buffer that is read in more ways is not a weight.
constexpr std::size_t kMostLayoutsInFile = 4096;
constexpr std::size_t kMostLayouts = 4;

using Copies = std::map<std::vector<std::int64_t>, BufferRef>;

/// Streams share weights. It is held only for a look-up, under some queue's lock.
constinit std::mutex copies_mutex;

}  // namespace

BufferRef packed_copy(Buffer& source, const std::vector<std::int64_t>& layout, std::int64_t bytes,
                      const std::function<void(std::byte*)>& pack) {
  if (source.access == Access::Shared) return {};
  std::unique_lock lock(copies_mutex);
  if (!source.derived) source.derived = std::make_shared<Copies>();
  Copies& copies = *static_cast<Copies*>(source.derived.get());
  const auto known = copies.find(layout);
  if (known == copies.end()) {
    if (copies.size() < (source.access == Access::ReadOnly ? kMostLayoutsInFile : kMostLayouts))
      copies[layout];
    return {};
  }
  if (known->second) return known->second;
  lock.unlock();

  BufferRef packed;
  try {
    packed = host_pool().allocate(bytes);
  } catch (const Error&) {
    return {};
  }
  pack(packed->data);
  lock.lock();
  if (!known->second) known->second = std::move(packed);
  return known->second;
}

}  // namespace tarry::cpu
