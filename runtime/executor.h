#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "runtime/buffer.h"
#include "tarry/device.h"

namespace tarry {

/// Where a kernel reports an index that is out of range. It is clear while `bound` is 0.
struct Fault {
  std::int64_t index;
  std::int64_t bound;
};

/// What an executor remembers of the runs of one captured function.
class ReplayMemo {
 public:
  virtual ~ReplayMemo() = default;
};

/// A device's side of one stream. Work that is given to it runs in order, and perhaps later.
/// Only the holder of the stream's lock calls it.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual Device device() const = 0;
  virtual BufferRef allocate(std::int64_t bytes) = 0;
  /// For memory that is released before the flush ends.
  virtual BufferRef allocate_temporary(std::int64_t bytes) { return allocate(bytes); }

  /// `from` is free for reuse on return.
  virtual void upload(Buffer& to, std::span<const std::byte> from) = 0;
  /// Waits for the data.
  virtual void download(std::span<std::byte> to, Buffer& from, std::int64_t offset) = 0;
  virtual void copy(Buffer& to, Buffer& from, std::int64_t offset, std::int64_t bytes) = 0;

  /// Announces that the work given next reads a buffer, which any stream may have written.
  virtual void acquire(Buffer& /*buffer*/) {}
  /// Announces that the work given next overwrites a buffer, which any stream may have used.
  virtual void claim(Buffer& /*buffer*/) {}
  /// Announces that the work given so far has written a buffer, which any stream may now acquire.
  virtual void publish(Buffer& /*buffer*/) {}

  /// Clear faults, at an address that kernels can write.
  virtual Fault* begin_checks(int count) = 0;
  /// Those faults, once the kernels have run.
  virtual std::span<const Fault> finish_checks() = 0;

  /// Calls `give`, whose work is likely the same as when `memo` was last here, but for some addresses.
  virtual void replay(std::unique_ptr<ReplayMemo>& /*memo*/, const std::function<void()>& give) { give(); }

  /// Waits for all the work given so far.
  virtual void synchronize() = 0;
};

/// Runs everything at once, on the calling thread and the worker pool.
std::unique_ptr<Executor> make_host_executor();

}  // namespace tarry
