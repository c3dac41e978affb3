// Memory that goes to and from another library, whose streams Tarry does not know.

#include <tarry/tarry.h>

#include "io/dlpack_abi.h"
#include "tests/cuda/support.h"

namespace tarry::testing {
namespace {

constexpr std::int64_t kCount = 5000;
constexpr std::int64_t kBytes = kCount * sizeof(float);

/// The other library: a stream, and some memory of its own.
struct Peer {
  /// Submits the copy, and does not wait.
  void copy_from(const void* source) const {
    const cuda::ContextScope context(cuda::gpu(0));
    cuda::driver().cuMemcpyAsync(cuda::address_of(memory.data()), cuda::address_of(source), kBytes,
                                 stream.handle());
  }

  /// As a consumer does: it drops the export once its own work is submitted.
  void consume(DLManagedTensorVersioned* managed) const {
    copy_from(reinterpret_cast<dlpack::Versioned*>(managed)->array.data);
    release_dlpack(managed);
  }

  MemoryView view() const { return {memory.data(), DType::Float32, {kCount}, {}, Device::cuda()}; }

  Tensor result() const {
    const cuda::ContextScope context(cuda::gpu(0));
    cuda::driver().cuStreamSynchronize(stream.handle());
    return borrow(view());
  }

  DeviceMemory memory{kBytes};
  CallersStream stream;
};

TEST_CASE("the consumer's stream waits for an export, and the host does not", "[simulator]") {
  const Peer peer;
  const Tensor x = full({kCount}, 3.0) * 2;
  DLManagedTensorVersioned* managed = nullptr;
  CHECK(calls_during("cuStreamSynchronize", [&] { managed = to_dlpack(x, {}, peer.stream.handle()); }) == 0);
  peer.consume(managed);
  check_values(peer.result(), {6});
}

TEST_CASE("exported memory is not used again until the consumer has read it") {
  const Peer peer;
  peer.consume(to_dlpack(full({kCount}, 3.0)));
  SECTION("for another tensor") {
    const Tensors others{stored(full({kCount}, 7.0)), stored(full({kCount}, 8.0))};
  }
  SECTION("by the driver") { trim_memory(); }
  check_values(peer.result(), {3});
}

TEST_CASE("nor does borrowed memory that was exported go back to its owner") {
  const Peer owner;
  const Peer consumer;
  const auto fill = [&](float value) {
    owner.memory.write(0, std::as_bytes(std::span<const float>(std::vector(kCount, value))));
  };
  fill(1);
  DLManagedTensorVersioned* const managed = to_dlpack(borrow(owner.view(), [&] { fill(9); }));
  consumer.consume(managed);
  check_values(consumer.result(), {1});
}

TEST_CASE("the device is waited for once for each export", "[simulator]") {
  release_dlpack(to_dlpack(full({kCount}, 3.0)));
  const auto step = [] { stored(full({kCount}, 7.0)); };
  CHECK(calls_during("cuCtxSynchronize", step) == 1);
  CHECK(calls_during("cuCtxSynchronize", step) == 0);
}

TEST_CASE("an import waits for its producer on every stream") {
  const Peer producer;
  const Tensor source = stored(full({kCount}, 5.0));
  producer.copy_from(export_read_only(source).data);
  // What a producer does with the stream that it is given.
  const cuda::ContextScope context(cuda::gpu(0));
  const cuda::EventHandle written = cuda::make_event();
  cuda::driver().cuEventRecord(written, producer.stream.handle());
  cuda::driver().cuStreamWaitEvent(static_cast<cuda::StreamHandle>(Stream::current().cuda_stream()), written,
                                   0);

  const Tensor x = borrow(producer.view());
  const StreamScope second{Stream()};
  check_values(x * 2, {10});
}

TEST_CASE("an op on exported memory has read it before the consumer writes") {
  const Tensor x = full({kCount}, 3.0);
  const Tensor nines = stored(full({kCount}, 9.0));
  const ExportedMemory memory = export_memory(x);
  const Tensor y = x * 2;

  const CallersStream consumers;
  const cuda::ContextScope context(cuda::gpu(0));
  cuda::driver().cuMemcpyAsync(cuda::address_of(memory.data), cuda::address_of(export_read_only(nines).data),
                               kBytes, consumers.handle());
  cuda::driver().cuStreamSynchronize(consumers.handle());
  check_values(y, {6});
  check_values(x, {9});
}

}  // namespace
}  // namespace tarry::testing
