#include "runtime/cuda/memory.h"

#include "graph/fail.h"
#include "runtime/counters.h"
#include "runtime/cuda/timeline.h"

namespace tarry::cuda {

std::byte* DevicePool::obtain(std::int64_t bytes) {
  const ContextScope scope(gpu_);
  Address address = 0;
  const int status = driver().cuMemAlloc.attempt(&address, bytes);
  if (status == kOutOfMemory) return nullptr;
  driver().cuMemAlloc.check(status);
  return std::bit_cast<std::byte*>(address);
}

void DevicePool::give_back(std::byte* data, std::int64_t /*bytes*/) noexcept {
  clean_up([&] {
    const ContextScope scope(gpu_);
    Timeline::finish_all();  // Another device may still be copying from it.
    finish_device(gpu_);     // And the consumer of an export reading it.
    driver().cuMemFree(address_of(data));
  });
}

class DevicePool::Unpooled final : public Buffer {
 public:
  Unpooled(DevicePool& pool, std::int64_t bytes) : pool_(pool), bytes_(bytes) {}

 private:
  void reclaim() noexcept override {
    count_live(-bytes_);
    pool_.give_back(data, bytes_);
    delete this;
  }

  DevicePool& pool_;
  std::int64_t bytes_;
};

BufferRef DevicePool::allocate_unpooled(std::int64_t bytes) {
  auto buffer = std::make_unique<Unpooled>(*this, bytes);
  buffer->data = obtain(bytes);
  if (buffer->data == nullptr) throw Error(ErrorKind::Memory, fmt::format("no memory for {} bytes", bytes));
  count(&Stats::allocations);
  count(&Stats::system_allocations);
  count_live(bytes);
  return BufferRef(buffer.release());
}

}  // namespace tarry::cuda
