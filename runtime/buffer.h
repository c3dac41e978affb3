#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

namespace tarry {

namespace cuda {
struct Gpu;
class Timeline;
}  // namespace cuda

/// Who else can reach a buffer's memory.
enum class Access : std::uint8_t {
  Private,   ///< Nobody. A kernel may write it once its tensor is dead.
  ReadOnly,  ///< Its owner, who leaves it as it is: a mapped file.
  Shared,    ///< Someone who may write it: borrowed or exported memory.
};

/// A block of memory on one device.
class Buffer {
 public:
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::byte* data = nullptr;
  std::atomic<Access> access = Access::Private;
  bool borrowed = false;          ///< From `borrow_buffer`.
  std::int64_t mapped_bytes = 0;  ///< Its length, if it is part of a mapped file.
  /// The references that are exports, and those of them whose holder may write.
  std::atomic<std::int32_t> exports = 0;
  std::atomic<std::int32_t> writable_exports = 0;
  /// What a back end has derived from the contents, such as a packed weight.
  std::shared_ptr<void> derived;
  bool is_from_file = false;  ///< The contents were loaded, and so are most likely a weight.
  /// Call it when they change.
  void forget_contents() noexcept {
    derived.reset();
    is_from_file = false;
  }

  /// The work on a GPU that may still be using it. Only `cuda::Timeline` writes this.
  struct Usage {
    cuda::Timeline* home = nullptr;         ///< The last to write it.
    std::uint64_t written = 0;              ///< When, by that timeline's clock.
    std::atomic<std::uint64_t> guests = 0;  ///< A bit for each other timeline that has read it since.
    /// Set by an export: another library's streams on this device may have work on it.
    std::atomic<const cuda::Gpu*> exported_on = nullptr;
  } usage;

  /// The tensor that it was filled for. All zero until there is one.
  struct Origin {
    std::int64_t bytes = 0;  ///< The smallest view keeps them all alive.
    /// Counts up through the process. The results of one flush share a number.
    std::uint64_t generation = 0;
  } origin;
  static std::uint64_t next_generation();

  /// Takes a mapped file's pages out of this process, until they are next read.
  void drop_mapped_pages() const noexcept;

  std::int32_t references() const { return references_.load(std::memory_order_acquire); }
  bool unique() const { return references() == 1; }
  bool unique_but_for_exports() const { return references() == 1 + exports; }

 protected:
  Buffer() = default;
  virtual ~Buffer() = default;

 private:
  friend class BufferRef;
  /// Called when the last reference goes, on any thread.
  virtual void reclaim() noexcept = 0;

  std::atomic<std::int32_t> references_ = 0;
};

/// Shares a buffer. The count is in the buffer, so a pooled one is handed out without an allocation.
class BufferRef {
 public:
  BufferRef() = default;
  explicit BufferRef(Buffer* buffer) : buffer_(buffer) {
    if (buffer_ != nullptr) buffer_->references_.fetch_add(1, std::memory_order_relaxed);
  }
  BufferRef(const BufferRef& other) : BufferRef(other.buffer_) {}
  BufferRef(BufferRef&& other) noexcept : buffer_(std::exchange(other.buffer_, nullptr)) {}
  BufferRef& operator=(BufferRef other) noexcept {
    std::swap(buffer_, other.buffer_);
    return *this;
  }
  ~BufferRef() {
    if (buffer_ != nullptr && buffer_->references_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      buffer_->reclaim();
    }
  }

  Buffer* get() const { return buffer_; }
  Buffer* operator->() const { return buffer_; }
  Buffer& operator*() const { return *buffer_; }
  explicit operator bool() const { return buffer_ != nullptr; }

 private:
  Buffer* buffer_ = nullptr;
};

/// Wraps memory that belongs to someone else. `release` is called once, with no lock held, when Tarry is
/// done.
BufferRef borrow_buffer(void* data, Access access, std::function<void()> release);

}  // namespace tarry
