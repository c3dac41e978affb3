#pragma once

#include "runtime/cuda/launch.h"
#include "runtime/cuda/memory.h"
#include "runtime/cuda/staging.h"
#include "runtime/cuda/timeline.h"
#include "runtime/executor.h"

namespace tarry::cuda {

class GraphReplay;

/// Gives work to one CUDA stream.
class StreamExecutor final : public Executor {
 public:
  explicit StreamExecutor(const Gpu& gpu);

  /// The executor of a stream on a CUDA device.
  static StreamExecutor& of(Executor& executor) { return static_cast<StreamExecutor&>(executor); }

  /// While it lives, driver calls go to the executor's device, and `stream` takes work.
  class Scope : ContextScope {
   public:
    explicit Scope(const StreamExecutor& executor);
    const StreamHandle stream;
  };

  const Gpu& gpu() const { return timeline_.gpu(); }
  /// With all the work given so far on it.
  StreamHandle stream() const { return Scope(*this).stream; }

  /// Works on the caller's stream from here on. Throws if that is not a stream of this device.
  void borrow_stream(StreamHandle stream);
  /// Goes back to its own stream, after which the caller may destroy theirs.
  void return_stream() noexcept;

  /// Announces that other libraries may use the buffer, after the work given so far.
  void export_buffer(Buffer& buffer);
  /// Work given next to the caller's `stream` follows the work given so far to this one.
  void precede(StreamHandle stream);

  void launch(const WordLaunch& launch);

  Device device() const override { return gpu().device; }
  BufferRef allocate(std::int64_t bytes) override;
  void upload(Buffer& to, std::span<const std::byte> from) override;
  void download(std::span<std::byte> to, Buffer& from, std::int64_t offset) override;
  void copy(Buffer& to, Buffer& from, std::int64_t offset, std::int64_t bytes) override;
  void acquire(Buffer& buffer) override { timeline_.acquire(buffer); }
  void claim(Buffer& buffer) override { timeline_.claim(buffer); }
  void publish(Buffer& buffer) override { timeline_.publish(buffer); }
  Fault* begin_checks(int count) override;
  std::span<const Fault> finish_checks() override;
  void replay(std::unique_ptr<ReplayMemo>& memo, const std::function<void()>& give) override;
  void synchronize() override;

 private:
  const bool pooled_;
  Timeline& timeline_;
  DevicePool& pool_;
  Staging staging_;
  GraphReplay* replay_ = nullptr;  ///< While it is collecting the launches.
  std::vector<void*> pointers_;
  /// In pinned memory, which kernels write only when an index is bad: a good run moves nothing.
  std::span<Fault> fault_room_;
  std::span<Fault> faults_;
};

}  // namespace tarry::cuda
