#include "runtime/cuda/executor.h"

#include <algorithm>
#include <limits>

#include "graph/fail.h"
#include "runtime/environment.h"

namespace tarry::cuda {

StreamExecutor::StreamExecutor(const Gpu& gpu)
    : pooled_(environment_flag("TARRY_CUDA_POOL").value_or(true)),
      timeline_(Timeline::open(gpu)),
      pool_(*new DevicePool(gpu)) {}

StreamExecutor::Scope::Scope(const StreamExecutor& executor)
    : ContextScope(executor.gpu()), stream(executor.stream()) {
  if (executor.timeline_.is_borrowed()) refuse_capture(stream);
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

void StreamExecutor::launch(FunctionHandle function, const Geometry& geometry, void** parameters) const {
  const auto& [blocks, threads, shared_bytes] = geometry;
  // The driver checks the exact limits, but would not see what a narrowing had cut off.
  for (const std::int64_t count : {blocks.x, blocks.y, blocks.z, threads.x, threads.y, threads.z}) {
    if (count < 1 || count > std::numeric_limits<std::int32_t>::max()) {
      throw Error(ErrorKind::Value, fmt::format("a GPU cannot launch {} blocks or threads in a row", count));
    }
  }
  const Scope scope(*this);
  driver().cuLaunchKernel(function, blocks.x, blocks.y, blocks.z, threads.x, threads.y, threads.z,
                          shared_bytes, scope.stream, parameters, nullptr);
}

BufferRef StreamExecutor::allocate(std::int64_t bytes) {
  BufferRef buffer = pooled_ ? pool_.allocate(bytes) : pool_.allocate_unpooled(bytes);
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
}

}  // namespace tarry::cuda
