#include "tests/cuda/support.h"

#include "streams/observer.h"
#include "streams/storage.h"
#include "tests/cuda/simulator/simulator.h"

namespace tarry::testing {

void submit(const Tensor& tensor) { storage_of(tensor, CallSite()); }

std::string source_for(const Tensor& tensor, std::string_view target) {
  struct Collector final : Observer {
    void flush_started(const Flush& flush) override {
      for (const Step& step : flush.plan.steps) source += backend->source(step);
    }
    const Backend* backend = nullptr;
    std::string source;
  };
  const auto collector = std::make_shared<Collector>();
  collector->backend = &backend_for_target(target);
  add_observer(collector);
  submit(tensor);
  remove_observer(*collector);
  return collector->source;
}

int count_of(std::string_view text, std::string_view piece) {
  int count = 0;
  for (std::size_t at = 0; (at = text.find(piece, at)) != std::string_view::npos; ++at) ++count;
  return count;
}

std::int64_t calls_during(const char* function, const std::function<void()>& action) {
  const std::int64_t before = SIMULATOR(simulator_calls)(function);
  action();
  return SIMULATOR(simulator_calls)(function) - before;
}

DeviceMemory::DeviceMemory(std::int64_t bytes) {
  const cuda::ContextScope scope(cuda::gpu(0));
  cuda::driver().cuMemAlloc(&address_, bytes);
}

DeviceMemory::~DeviceMemory() {
  const cuda::ContextScope scope(cuda::gpu(0));
  cuda::driver().cuMemFree(address_);
}

void DeviceMemory::write(std::int64_t offset, std::span<const std::byte> bytes) const {
  static cuda::StreamExecutor writer(cuda::gpu(0));
  writer.upload(*borrow_buffer(std::bit_cast<void*>(address_ + offset), Access::Shared, {}), bytes);
  writer.synchronize();
}

CallersStream::CallersStream(int device) : gpu_(cuda::gpu(device)) {
  const cuda::ContextScope scope(gpu_);
  cuda::driver().cuStreamCreate(&handle_, cuda::kNonBlocking);
}

CallersStream::~CallersStream() {
  const cuda::ContextScope scope(gpu_);
  cuda::driver().cuStreamDestroy(handle_);
}

}  // namespace tarry::testing
