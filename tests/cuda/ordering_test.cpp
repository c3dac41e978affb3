// Streams, events and memory. The simulator runs only what is waited for, so there each of these fails every
// time if its event is missing.

#include <numeric>

#include <tarry/tarry.h>

#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/support.h"

namespace tarry::testing {
namespace {

constexpr std::int64_t kCount = 5000;

/// Builds a tensor on a stream, and submits it without waiting.
Tensor submitted(const Stream& stream, const std::function<Tensor()>& build) {
  const StreamScope scope(stream);
  Tensor result = build();
  submit(result);
  return result;
}

void check_on(const Stream& stream, const std::function<Tensor()>& build, double expected) {
  const StreamScope scope(stream);
  check_values(build(), {expected});
}

TEST_CASE("a stream waits for the one that wrote what it reads") {
  const Stream writer;
  const Stream reader;
  const Tensor x = submitted(writer, [] { return full({kCount}, 3.0); });
  check_on(reader, [&] { return x * 2; }, 6);
  Tensor y = submitted(writer, [&] { return x + 1; });
  check_on(reader, [&] { return y; }, 4);
}

TEST_CASE("memory that another stream still reads is not handed out again") {
  const Stream owner;
  const Stream reader;
  Tensor x = submitted(owner, [] { return full({kCount}, 3.0); });
  Tensor y = submitted(reader, [&] { return x * 2; });
  x = {};
  check_on(owner, [] { return full({kCount}, 7.0); }, 7);
  check_on(reader, [&] { return y; }, 6);
}

TEST_CASE("a value is not overwritten in place while another stream still reads it") {
  for (const bool owner_writes : {true, false}) {
    const Stream owner;
    const Stream other;
    const Stream& reader = owner_writes ? other : owner;
    Tensor x = submitted(owner, [] { return full({kCount}, 3.0); });
    owner.synchronize();
    check_on(other, [&] { return x; }, 3);
    Tensor y = submitted(reader, [&] { return x * 2; });
    {
      const StreamScope scope(owner_writes ? owner : other);
      x = x + 10;
      CHECK(stats_during([&] { eval(x); }).allocations == 0);
    }
    check_on(reader, [&] { return y; }, 6);
  }
}

TEST_CASE("trimming waits for the work on freed memory") {
  const Stream stream;
  Tensor y =
      submitted(stream, [] { return sum(submitted(Stream::current(), [] { return ones({kCount}); })); });
  trim_memory();
  CHECK(stats().bytes_pooled == 0);
  check_on(stream, [&] { return y; }, kCount);
}

TEST_CASE("borrowed memory is released only after its readers have run") {
  const DeviceMemory memory(kCount * sizeof(float));
  const auto fill = [&](float value) {
    memory.write(0, std::as_bytes(std::span<const float>(std::vector(kCount, value))));
  };
  fill(1);
  const Tensor y = submitted(Stream::current(), [&] {
    return borrow({memory.data(), DType::Float32, {kCount}, {}, Device::cuda()}, [&] { fill(9); }) + 1;
  });
  check_values(y, {2});
  check_values(borrow({memory.data(), DType::Float32, {kCount}, {}, Device::cuda()}), {9});
}

TEST_CASE("transfers of any size arrive whole, and the host's memory is free at once") {
  for (const std::int64_t count : {1, 1 << 20, (1 << 20) + 1, 3'500'000}) {
    std::vector<std::int32_t> host(count);
    Tensors uploaded;
    for (const int first : {0, 1, 2}) {
      std::iota(host.begin(), host.end(), first);
      uploaded.push_back(from_vector(host, {count}));
    }
    for (const int first : {0, 1, 2}) {
      std::iota(host.begin(), host.end(), first);
      CHECK((uploaded[first].to_vector<std::int32_t>() == host));
    }
  }
}

TEST_CASE("work on the caller's stream is in order with the caller's own") {
  const DeviceMemory memory(kCount * sizeof(float));
  const Tensor source = stored(full({kCount}, 5.0));
  Tensor left_pending;
  {
    const CallersStream callers;
    const Stream stream = Stream::from_cuda(callers.handle());
    CHECK(stream.cuda_stream() == callers.handle());
    const cuda::ContextScope context(cuda::gpu(0));
    cuda::driver().cuMemcpyAsync(cuda::address_of(memory.data()),
                                 cuda::address_of(export_read_only(source).data), kCount * sizeof(float),
                                 callers.handle());
    const Tensor x = borrow({memory.data(), DType::Float32, {kCount}, {}, Device::cuda()});
    const StreamScope scope(stream);
    SECTION("while it is there") { check_values(x * 2, {10}); }
    left_pending = x + 1;
  }
  check_values(left_pending, {6});
}

TEST_CASE("the default stream can be borrowed, and the per-thread one cannot") {
  check_on(Stream::from_cuda(nullptr), [] { return ones({kCount}) * 4; }, 4);
  check_error([] { Stream::from_cuda(std::bit_cast<void*>(cuda::kPerThreadStream)); }, ErrorKind::Value,
              "per-thread");
  check_error([] { Stream::from_cuda(nullptr, Device::cpu()); }, ErrorKind::Device, "no CUDA streams");
}

TEST_CASE("a stream that is being captured takes no work", "[simulator]") {
  const CallersStream callers;
  const Stream stream = Stream::from_cuda(callers.handle());
  const StreamScope scope(stream);
  SIMULATOR(simulator_set_capturing)(callers.handle(), true);
  check_error([] { values(ones({4}) * 2); }, ErrorKind::Device, "being captured");
  SIMULATOR(simulator_set_capturing)(callers.handle(), false);
  check_values(ones({4}) * 2, {2});
}

TEST_CASE("tensors move between any two devices", "[simulator]") {
  const std::array devices{Device::cpu(), Device::cuda(0), Device::cuda(1)};
  for (const Device from : devices) {
    for (const Device to : devices) {
      INFO(to_string(from) << " to " << to_string(to));
      const Tensor x = astype(reshape(arange(6, {}, 1, DType::Float32, from), {2, 3}), DType::BFloat16) * 2;
      const Tensor moved = matrix_transpose(x)[Slice{1}].to_device(to);
      CHECK(moved.device() == to);
      check_values(moved + 1, {3, 9, 5, 11});
    }
  }
}

TEST_CASE("a copy between devices does not wait, and its source outlasts it", "[simulator]") {
  Tensor moved;
  CHECK(calls_during("cuStreamSynchronize",
                     [&] { moved = full({kCount}, 3.0).to_device(Device::cuda(1)); }) == 0);
  check_values(full({kCount}, 8.0), {8});
  check_values(moved, {3});
}

TEST_CASE("the caller's context is left as it was", "[simulator]") {
  const cuda::ContextScope callers(cuda::gpu(1));
  check_values(sum(ones({kCount})), {kCount});
  cuda::ContextHandle current = nullptr;
  cuda::driver().cuCtxGetCurrent(&current);
  CHECK(current == cuda::gpu(1).context);
}

TEST_CASE("a warm step calls the driver only to launch", "[simulator]") {
  const Tensor weight = submitted(Stream(), [] { return ones({kCount}); });
  const auto step = [&] { submit(nn::softmax(weight * 2)); };
  step();
  CHECK(calls_during("cuLaunchKernel", step) == 1);
  for (const char* call :
       {"cuMemAlloc_v2", "cuEventRecord", "cuStreamWaitEvent", "cuStreamSynchronize", "cuMemcpyAsync"}) {
    INFO(call);
    CHECK(calls_during(call, step) == 0);
  }
}

}  // namespace
}  // namespace tarry::testing
