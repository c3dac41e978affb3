#include "runtime/buffer_pool.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "graph/fail.h"
#include "graph/rounding.h"
#include "runtime/counters.h"
#include "runtime/fork.h"
#include "runtime/log.h"

namespace tarry {
namespace {

constexpr std::int64_t kLargestBuffer = std::int64_t{1} << 60;
/// What a pool may keep free beyond the most that it ever had in use.
constexpr std::int64_t kSpareBytes = 64 << 20;
/// Smaller temporaries keep to their own size class, since those classes hold little in all.
constexpr std::int64_t kLeastSharingBytes = 256 << 10;

// Four classes to each power of two, from 256 bytes, so at most a fifth of a buffer is waste.
int size_class_of(std::int64_t bytes) {
  const auto last = static_cast<std::uint64_t>(std::max<std::int64_t>(bytes, 256) - 1);
  const int shift = static_cast<int>(std::bit_width(last)) - 3;
  return 4 * shift + static_cast<int>(last >> shift & 3);
}

std::int64_t class_capacity(std::int64_t bytes) {
  const int size_class = size_class_of(bytes);
  return std::int64_t{5 + size_class % 4} << (size_class / 4);
}

std::int64_t snug_capacity(std::int64_t bytes) {
  constexpr std::int64_t kPage = 4096;
  return std::min(class_capacity(bytes), round_up(std::max(bytes, kPage), kPage));
}

constinit std::atomic<BufferPool*> newest_pool = nullptr;

/// What all pools have obtained, in use or free. Unlike the two counters it changes in one step.
constinit std::atomic<std::int64_t> obtained_bytes = 0;

bool try_reserve(std::int64_t bytes, std::int64_t limit) {
  std::int64_t obtained = obtained_bytes;
  while (bytes <= limit - obtained) {
    if (obtained_bytes.compare_exchange_weak(obtained, obtained + bytes)) return true;
  }
  return false;
}

constinit std::atomic<bool (*)()> copy_dropper = nullptr;

bool trim_if_any() {
  const std::int64_t pooled = counted(&Stats::bytes_pooled);
  if (pooled <= 0) return false;
  log(LogLevel::Info, "giving back {} pooled bytes, since memory is short", pooled);
  trim_memory();
  return true;
}

void reserve_within_limit(std::int64_t bytes, bool (*on_shortage)()) {
  const std::int64_t limit = memory_limit().value_or(std::numeric_limits<std::int64_t>::max());
  while (!try_reserve(bytes, limit)) {
    if (!on_shortage()) {
      throw Error(ErrorKind::Memory,
                  fmt::format("{} more bytes would pass the memory limit of {}, with {} in use", bytes, limit,
                              counted(&Stats::bytes_live)));
    }
  }
}

[[noreturn]] void out_of_memory(std::int64_t bytes) {
  throw Error(ErrorKind::Memory,
              fmt::format("no memory for {} bytes, with {} in use", bytes, counted(&Stats::bytes_live)));
}

}  // namespace

class BufferPool::Block final : public Buffer {
 public:
  Block(BufferPool& pool, std::int64_t bytes) : pool(pool), bytes(bytes) {}

  BufferRef hand_out(std::int64_t counted) {
    count(&Stats::allocations);
    count_live(live_bytes = counted);
    return BufferRef(this);
  }

  BufferPool& pool;
  const std::int64_t bytes;
  std::int64_t live_bytes = 0;  ///< What it counts for while it is in use.
  Block* next_free = nullptr;

 private:
  void reclaim() noexcept override {
    forget_contents();
    origin = {};
    access.store(Access::Private, std::memory_order_relaxed);
    pool.put_free(this);
  }
};

BufferPool::BufferPool() {
  hold_across_fork(mutex_, LockRank::Leaf);
  while (!newest_pool.compare_exchange_weak(next_pool_, this)) {
  }
}

BufferRef BufferPool::allocate(std::int64_t bytes, const std::byte* preferred) {
  return allocate(bytes, class_capacity, preferred, make_room);
}

BufferRef BufferPool::allocate_temporary(std::int64_t bytes) {
  // Under a limit, the unused part of a larger buffer could be what the next one lacks.
  const bool may_share = bytes >= kLeastSharingBytes && bytes < kLargestBuffer / 2 && !memory_limit();
  Block* const block = may_share ? take_free(free_size_for_temporary(bytes), nullptr) : nullptr;
  // It counts for its own size class, so that the peak does not depend on what happened to be free.
  return block != nullptr ? block->hand_out(std::min(block->bytes, class_capacity(bytes))) : allocate(bytes);
}

BufferRef BufferPool::allocate_snugly(std::int64_t bytes) {
  return allocate(bytes, snug_capacity, nullptr, make_room);
}

BufferRef BufferPool::allocate_if_room(std::int64_t bytes) try {
  return allocate(bytes, snug_capacity, nullptr, trim_if_any);
} catch (const Error&) {
  return {};
}

BufferRef BufferPool::allocate(std::int64_t bytes, std::int64_t (*capacity_for)(std::int64_t),
                               const std::byte* preferred, bool (*on_shortage)()) {
  if (bytes < 0 || bytes > kLargestBuffer) out_of_memory(bytes);
  Block* block = take_free(bytes, preferred);
  if (block == nullptr) block = make_block(capacity_for(bytes), on_shortage);
  if (block == nullptr) out_of_memory(bytes);
  return block->hand_out(block->bytes);
}

std::int64_t BufferPool::free_size_for_temporary(std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  for (int size_class = size_class_of(bytes); size_class <= size_class_of(2 * bytes); ++size_class) {
    const Block* const block = free_[size_class];
    if (block != nullptr && block->bytes >= bytes) return block->bytes;
  }
  return bytes;
}

BufferPool::Block* BufferPool::take_free(std::int64_t bytes, const std::byte* preferred) {
  const std::lock_guard lock(mutex_);
  const auto first_that_fits = [&](const std::byte* wanted) {
    Block** link = &free_[size_class_of(bytes)];
    while (*link != nullptr && ((*link)->bytes < bytes || (wanted != nullptr && (*link)->data != wanted)))
      link = &(*link)->next_free;
    return link;
  };
  Block** link = first_that_fits(preferred);
  if (*link == nullptr) link = first_that_fits(nullptr);
  Block* const block = *link;
  if (block == nullptr) return nullptr;
  *link = block->next_free;
  free_bytes_ -= block->bytes;
  used_bytes_ += block->bytes;
  peak_used_bytes_ = std::max(peak_used_bytes_, used_bytes_);
  count(&Stats::bytes_pooled, -block->bytes);
  return block;
}

BufferPool::Block* BufferPool::make_block(std::int64_t bytes, bool (*on_shortage)()) {
  std::unique_lock lock(mutex_);
  const bool hoarding = free_bytes_ > peak_used_bytes_ + kSpareBytes;
  lock.unlock();
  if (hoarding) trim();

  auto block = std::make_unique<Block>(*this, bytes);
  reserve_within_limit(bytes, on_shortage);
  block->data = obtain(bytes);
  while (block->data == nullptr && on_shortage()) block->data = obtain(bytes);
  if (block->data == nullptr) {
    obtained_bytes -= bytes;
    return nullptr;
  }
  count(&Stats::system_allocations);

  lock.lock();
  used_bytes_ += bytes;
  peak_used_bytes_ = std::max(peak_used_bytes_, used_bytes_);
  return block.release();
}

void BufferPool::put_free(Block* block) noexcept {
  const std::int64_t bytes = block->bytes;
  count(&Stats::bytes_live, -block->live_bytes);
  count(&Stats::bytes_pooled, bytes);
  std::unique_lock lock(mutex_);
  block->next_free = std::exchange(free_[size_class_of(bytes)], block);
  free_bytes_ += bytes;
  used_bytes_ -= bytes;
  lock.unlock();
  if (retired_) trim();
}

void BufferPool::retire() {
  retired_ = true;
  trim();
}

void BufferPool::trim() {
  std::unique_lock lock(mutex_);
  const auto lists = std::exchange(free_, {});
  count(&Stats::bytes_pooled, -std::exchange(free_bytes_, 0));
  lock.unlock();
  for (Block* block : lists) {
    while (block != nullptr) {
      give_back(block->data, block->bytes);
      obtained_bytes -= block->bytes;
      delete std::exchange(block, block->next_free);
    }
  }
}

bool make_room() {
  if (trim_if_any()) return true;
  const auto drop = copy_dropper.load();
  if (drop == nullptr || !drop()) return false;
  trim_memory();
  return true;
}

void set_copy_dropper(bool (*drop)()) { copy_dropper = drop; }

void trim_memory() {
  for (BufferPool* pool = newest_pool; pool != nullptr; pool = pool->next_pool_) pool->trim();
}

}  // namespace tarry
