#include <cstdlib>

#include <sys/mman.h>

#include "runtime/buffer_pool.h"
#include "tarry/control.h"
#include "tarry/error.h"

namespace tarry {
namespace {

constexpr std::int64_t kCacheLine = 64;
constexpr std::int64_t kHugePage = 2 << 20;
/// From here on, a buffer gets huge pages of its own.
constexpr std::int64_t kLargeBuffer = kHugePage / 2;

// Large buffers start at different places in their pages. A kernel walks several in step, and if they all
// started at 0 they would fight over the same cache sets.
constexpr std::int64_t kStagger = 17 * kCacheLine;
constexpr std::int64_t kStaggers = 32;

std::int64_t round_up(std::int64_t bytes, std::int64_t unit) { return (bytes + unit - 1) / unit * unit; }
std::int64_t past_huge_page(const std::byte* address) {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(address) % kHugePage);
}

class HostPool final : public BufferPool {
  std::byte* obtain(std::int64_t bytes) override {
    if (bytes < kLargeBuffer) {
      return static_cast<std::byte*>(std::aligned_alloc(kCacheLine, round_up(bytes, kCacheLine)));
    }
    const std::int64_t stagger = large_buffers_++ % kStaggers * kStagger;
    const std::int64_t length = round_up(stagger + bytes, kHugePage);
    void* const mapping =
        mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return nullptr;

    const std::int64_t skipped = (kHugePage - past_huge_page(static_cast<std::byte*>(mapping))) % kHugePage;
    std::byte* const pages = static_cast<std::byte*>(mapping) + skipped;
    if (skipped > 0) munmap(mapping, skipped);
    munmap(pages + length, kHugePage - skipped);
    // A last page that the buffer barely enters stays small, so that its unused part costs nothing.
    madvise(pages, (stagger + bytes + kHugePage - kLargeBuffer) / kHugePage * kHugePage, MADV_HUGEPAGE);
    return pages + stagger;
  }

  void give_back(std::byte* data, std::int64_t bytes) noexcept override {
    if (bytes < kLargeBuffer) return std::free(data);
    const std::int64_t stagger = past_huge_page(data);
    munmap(data - stagger, round_up(stagger + bytes, kHugePage));
  }

  std::atomic<std::int64_t> large_buffers_ = 0;
};

class CallersPool final : public BufferPool {
 public:
  explicit CallersPool(Allocator allocator) : allocator_(std::move(allocator)) {}

 private:
  std::byte* obtain(std::int64_t bytes) override {
    try {
      return static_cast<std::byte*>(allocator_.allocate(round_up(bytes, kCacheLine), kCacheLine));
    } catch (const std::exception&) {
      return nullptr;
    }
  }
  void give_back(std::byte* data, std::int64_t bytes) noexcept override {
    allocator_.free(data, round_up(bytes, kCacheLine));
  }

  const Allocator allocator_;
};

std::atomic<BufferPool*>& current_pool() {
  static std::atomic<BufferPool*> pool = new HostPool;
  return pool;
}

}  // namespace

BufferPool& host_pool() { return *current_pool(); }

void set_allocator(std::optional<Allocator> allocator) {
  if (allocator && (!allocator->allocate || !allocator->free)) {
    throw Error(ErrorKind::Value, "set_allocator: an allocator needs both of its functions");
  }
  BufferPool* const pool =
      allocator ? static_cast<BufferPool*>(new CallersPool(std::move(*allocator))) : new HostPool;
  current_pool().exchange(pool)->retire();
}

}  // namespace tarry
