#pragma once

#include <cstddef>
#include <memory>

#include "tarry/device.h"

namespace tarry {

class Queue;

/// A queue of recorded ops on one device. Each thread has a default stream for each device; make more to
/// keep work apart, or to hand it between threads. Copies refer to the same stream.
class TARRY_API Stream {
 public:
  explicit Stream(Device device = default_device());

  /// A stream whose work runs on the caller's `cudaStream_t` or `CUstream`, in order with the caller's own.
  /// That must be of the device's primary context, as the CUDA runtime's are, and must outlive every copy of
  /// the result.
  static Stream from_cuda(void* cuda_stream, Device device = Device::cuda());

  /// The stream that this thread's calls on `device` are recorded into.
  static Stream current(Device device = default_device());

  Device device() const;
  std::size_t pending_ops() const;
  /// The `cudaStream_t` that its work runs on. Throws for a stream on the CPU.
  void* cuda_stream() const;

  /// Computes every tensor recorded here that is still held, and waits for it.
  void synchronize() const;

  friend bool operator==(const Stream&, const Stream&) = default;

 private:
  friend class StreamScope;
  explicit Stream(std::shared_ptr<Queue> queue) : queue_(std::move(queue)) {}

  std::shared_ptr<Queue> queue_;
};

/// While it lives, this thread records on `stream`, and new tensors go to the stream's device.
class TARRY_API StreamScope {
 public:
  explicit StreamScope(const Stream& stream);
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

 private:
  std::shared_ptr<Queue> outer_queue_;
  Device device_;
  Device outer_device_;
};

}  // namespace tarry
