#pragma once

#include <array>
#include <cstdint>
#include <mutex>

#include "runtime/buffer.h"

namespace tarry {

/// Keeps freed buffers by size class, and hands the most recent, which is the warmest, out first.
/// A pool is never destroyed, since tensors may outlive anything.
class BufferPool {
 public:
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;

  /// Throws a memory error if the system or the memory limit leaves none, even after `make_room`.
  /// The buffer at `preferred` is taken if it is free and of this size.
  BufferRef allocate(std::int64_t bytes, const std::byte* preferred = nullptr);

  /// For a buffer that is soon freed. Rather than make a new one, it takes a free one up to the
  /// size class of twice its size.
  BufferRef allocate_temporary(std::int64_t bytes);

  /// For a weight, which lives long: a new buffer is not rounded up to its size class.
  BufferRef allocate_snugly(std::int64_t bytes);

  /// The same for a copy that only saves time, and so must not push out another. Null if there is no room.
  BufferRef allocate_if_room(std::int64_t bytes);

  /// Gives every free buffer back to the system.
  void trim();
  /// From now on the pool keeps no free buffers.
  void retire();

 protected:
  BufferPool();
  virtual ~BufferPool() = default;

 private:
  class Block;
  friend void trim_memory();

  /// Null if there is no memory.
  virtual std::byte* obtain(std::int64_t bytes) = 0;
  virtual void give_back(std::byte* data, std::int64_t bytes) noexcept = 0;

  /// `bytes`, or the capacity of the smallest free block that a temporary of that size may take.
  std::int64_t free_size_for_temporary(std::int64_t bytes);
  Block* take_free(std::int64_t bytes, const std::byte* preferred);
  /// A new block gets `capacity_for(bytes)`.
  BufferRef allocate(std::int64_t bytes, std::int64_t (*capacity_for)(std::int64_t),
                     const std::byte* preferred, bool (*on_shortage)());
  Block* make_block(std::int64_t bytes, bool (*on_shortage)());
  void put_free(Block* block) noexcept;

  std::atomic<bool> retired_ = false;
  std::mutex mutex_;
  std::array<Block*, 256> free_{};
  std::int64_t free_bytes_ = 0;
  std::int64_t used_bytes_ = 0;
  std::int64_t peak_used_bytes_ = 0;
  BufferPool* next_pool_ = nullptr;
};

/// Gives the pools' free buffers back to the system, or if there are none, drops a copy that only saves time.
/// False if nothing is left to give up.
bool make_room();
/// `drop` releases one such copy, and tells whether it had any.
void set_copy_dropper(bool (*drop)());

/// The pool of main memory. Its buffers are aligned to a cache line.
BufferPool& host_pool();

}  // namespace tarry
