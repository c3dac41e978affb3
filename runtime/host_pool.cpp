#include <algorithm>
#include <cstdlib>

#include <sys/mman.h>
#include <unistd.h>

#include "graph/rounding.h"
#include "runtime/buffer_pool.h"
#include "runtime/fork.h"
#include "tarry/control.h"
#include "tarry/error.h"

namespace tarry {
namespace {

constexpr std::int64_t kCacheLine = 64;
constexpr std::int64_t kHugePage = 2 << 20;
// From the first size on, a buffer shares huge pages with others. From the second, it wastes little of its
// own.
constexpr std::int64_t kMiddlingBuffer = 16 << 10;
constexpr std::int64_t kLargeBuffer = 6 * kHugePage;

// Large buffers start at different places in their pages. A kernel walks several in step, and if they all
// started at 0 they would fight over the same cache sets.
constexpr std::int64_t kStagger = 17 * kCacheLine;
constexpr std::int64_t kStaggers = 32;

std::int64_t past(const std::byte* address, std::int64_t unit) {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(address) % unit);
}

/// `length` bytes from a multiple of `alignment`, or null.
std::byte* map_aligned(std::int64_t length, std::int64_t alignment) {
  void* const mapping =
      mmap(nullptr, length + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::int64_t skipped = (alignment - past(static_cast<std::byte*>(mapping), alignment)) % alignment;
  std::byte* const pages = static_cast<std::byte*>(mapping) + skipped;
  if (skipped > 0) munmap(mapping, skipped);
  munmap(pages + length, alignment - skipped);
  return pages;
}

/// Cuts buffers that are too small for huge pages of their own from shared ones, one after another. A model's
/// weights are mostly such buffers, and on small pages they are read at two thirds of the speed.
class Slabs {
 public:
  Slabs() { hold_across_fork(mutex_, LockRank::Leaf); }

  std::byte* take(std::int64_t bytes) {
    const std::lock_guard lock(mutex_);
    if (open_ == nullptr || open_->filled + bytes > kSlab) {
      std::byte* const pages = map_aligned(kSlab, kSlab);
      if (pages == nullptr) return nullptr;
      madvise(pages, kSlab, MADV_HUGEPAGE);
      open_ = new (pages) Slab;
    }
    ++open_->buffers;
    return reinterpret_cast<std::byte*>(open_) +
           std::exchange(open_->filled, open_->filled + bytes + kStagger);
  }

  void give_back(std::byte* data, std::int64_t bytes) noexcept {
    static const std::int64_t page = sysconf(_SC_PAGESIZE);
    const std::lock_guard lock(mutex_);
    auto* const slab = reinterpret_cast<Slab*>(data - past(data, kSlab));
    if (--slab->buffers == 0) {
      if (slab == open_) open_ = nullptr;
      munmap(slab, kSlab);
      return;
    }
    const std::int64_t head = (page - past(data, page)) % page;
    madvise(data + head, std::max<std::int64_t>(0, bytes - head) / page * page, MADV_DONTNEED);
  }

 private:
  static constexpr std::int64_t kSlab = 16 * kHugePage;
  /// At its start.
  struct Slab {
    std::int64_t filled = kCacheLine;
    int buffers = 0;
  };

  std::mutex mutex_;
  Slab* open_ = nullptr;
};

class HostPool final : public BufferPool {
  std::byte* obtain(std::int64_t bytes) override {
    if (bytes < kMiddlingBuffer)
      return static_cast<std::byte*>(std::aligned_alloc(kCacheLine, round_up(bytes, kCacheLine)));
    if (bytes < kLargeBuffer) return slabs_.take(bytes);
    const std::int64_t stagger = large_buffers_++ % kStaggers * kStagger;
    std::byte* const pages = map_aligned(round_up(stagger + bytes, kHugePage), kHugePage);
    if (pages == nullptr) return nullptr;
    // A last page that the buffer barely enters stays small, so that its unused part costs nothing.
    madvise(pages, (stagger + bytes + kHugePage / 2) / kHugePage * kHugePage, MADV_HUGEPAGE);
    return pages + stagger;
  }

  void give_back(std::byte* data, std::int64_t bytes) noexcept override {
    if (bytes < kMiddlingBuffer) return std::free(data);
    if (bytes < kLargeBuffer) return slabs_.give_back(data, bytes);
    const std::int64_t stagger = past(data, kHugePage);
    munmap(data - stagger, round_up(stagger + bytes, kHugePage));
  }

  Slabs slabs_;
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
