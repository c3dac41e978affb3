#include "runtime/cuda/executor.h"

#include <algorithm>

#include "graph/fail.h"
#include "runtime/cuda/replay.h"
#include "runtime/environment.h"

namespace tarry::cuda {

StreamExecutor::StreamExecutor(const Gpu& gpu)
    : pooled_(environment_flag("TARRY_CUDA_POOL").value_or(true)),
      timeline_(Timeline::open(gpu)),
      pool_(*new DevicePool(gpu)) {}

StreamExecutor::Scope::Scope(const StreamExecutor& executor)
    : ContextScope(executor.gpu()), stream(executor.timeline_.stream()) {
  if (executor.timeline_.is_borrowed()) refuse_capture(stream);
  if (executor.replay_ != nullptr) executor.replay_->submit(stream);
}

void StreamExecutor::borrow_stream(StreamHandle stream) {
  if (std::bit_cast<std::uintptr_t>(stream) == kPerThreadStream) {
    throw Error(ErrorKind::Value,
                "the per-thread CUDA stream cannot be used, since any thread may flush a stream");
  }
  const ContextScope scope(gpu());
  refuse_capture(stream);
  ContextHandle context = nullptr;
  driver().cuStreamGetCtx(stream, &context);
  if (context != gpu().context) {
    throw Error(ErrorKind::Device,
                fmt::format("the CUDA stream is not in the primary context of {}", device()));
  }
  timeline_.continue_on(stream);
}

void StreamExecutor::return_stream() noexcept {
  clean_up([&] { timeline_.continue_on(std::nullopt); });
}

void StreamExecutor::export_buffer(Buffer& buffer) {
  timeline_.acquire(buffer);
  buffer.usage.exported_on = &gpu();
}

void StreamExecutor::precede(StreamHandle stream) { timeline_.precede(stream); }

void StreamExecutor::launch(const WordLaunch& launch) {
  if (replay_ != nullptr) return replay_->collect(launch);
  launch_on(Scope(*this).stream, describe_launch(launch, pointers_));
}

void StreamExecutor::replay(std::unique_ptr<ReplayMemo>& memo, const std::function<void()>& give) {
  if (!pooled_) return give();
  if (!memo) memo = std::make_unique<GraphReplay>(gpu());
  replay_ = static_cast<GraphReplay*>(memo.get());
  try {
    give();
    const Scope sends_the_rest(*this);
  } catch (...) {
    std::exchange(replay_, nullptr)->finish();
    throw;
  }
  std::exchange(replay_, nullptr)->finish();
}

BufferRef StreamExecutor::allocate(std::int64_t bytes) {
  BufferRef buffer = replay_ != nullptr ? replay_->allocate(pool_, bytes)
                     : pooled_          ? pool_.allocate(bytes)
                                        : pool_.allocate_unpooled(bytes);
  timeline_.claim(*buffer);
  return buffer;
}

void StreamExecutor::upload(Buffer& to, std::span<const std::byte> from) {
  const Scope scope(*this);
  staging_.upload(address_of(to.data), from, scope.stream);
}

void StreamExecutor::download(std::span<std::byte> to, Buffer& from, std::int64_t offset) {
  const Scope scope(*this);
  staging_.download(to, address_of(from.data + offset), scope.stream);
}

// Addresses are unified, so the driver can tell a copy between devices from one within a device.
void StreamExecutor::copy(Buffer& to, Buffer& from, std::int64_t offset, std::int64_t bytes) {
  const Scope scope(*this);
  driver().cuMemcpyAsync(address_of(to.data), address_of(from.data + offset), bytes, scope.stream);
}

Fault* StreamExecutor::begin_checks(int count) {
  if (count > std::ssize(fault_room_)) {
    const ContextScope scope(gpu());
    if (!fault_room_.empty()) driver().cuMemFreeHost(std::exchange(fault_room_, {}).data());
    const std::int64_t room = std::max(2 * count, 256);
    fault_room_ =
        std::span(reinterpret_cast<Fault*>(allocate_pinned(room * std::int64_t{sizeof(Fault)})), room);
  }
  faults_ = fault_room_.first(count);
  std::ranges::fill(faults_, Fault{});
  return faults_.data();
}

std::span<const Fault> StreamExecutor::finish_checks() {
  synchronize();
  return faults_;
}

void StreamExecutor::synchronize() {
  const Scope scope(*this);
  driver().cuStreamSynchronize(scope.stream);
  timeline_.note_finished();
}

}  // namespace tarry::cuda
