#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace tarry {

class Tensor;

/// A weak pointer to a handle. It is how a captured function finds the tensors that it closes over: while it
/// records, each handle that it reads gets a watch, and the handles that outlive the call are those.
class Watch {
 public:
  struct Release {
    void operator()(Watch* watch) const noexcept { watch->release(); }
  };
  using Ref = std::unique_ptr<Watch, Release>;

  /// Null once it has been destroyed.
  const Tensor* handle() const { return handle_.load(std::memory_order_acquire); }
  /// For the handle's destructor.
  void end() noexcept {
    handle_.store(nullptr, std::memory_order_release);
    release();
  }

  /// While it lives, this thread's reads are noted. See streams/surroundings.h.
  class Reads;

  /// It costs one load unless some thread is recording.
  static void note_read(const Tensor& handle) noexcept {
    if (listeners_.load(std::memory_order_relaxed) != 0) [[unlikely]]
      note_read_slowly(handle);
  }

 private:
  explicit Watch(const Tensor& handle) : handle_(&handle) {}
  static Ref of(const Tensor& handle);
  static void note_read_slowly(const Tensor& handle) noexcept;
  void release() noexcept {
    if (references_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
  }

  static constinit inline std::atomic<int> listeners_ = 0;
  std::atomic<const Tensor*> handle_;
  std::atomic<std::int32_t> references_ = 1;  ///< The handle's, and each `Ref`.
};

}  // namespace tarry
