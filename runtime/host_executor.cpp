#include <algorithm>
#include <cstring>
#include <vector>

#include "graph/rounding.h"
#include "runtime/buffer_pool.h"
#include "runtime/executor.h"
#include "runtime/thread_pool.h"

namespace tarry {
namespace {

void copy_bytes(std::byte* to, const std::byte* from, std::int64_t bytes) {
  constexpr std::int64_t kShare = 1 << 20;
  parallel_for(divide_up(bytes, kShare), [&](std::int64_t share, int /*thread*/) {
    const std::int64_t start = share * kShare;
    std::memcpy(to + start, from + start, std::min(kShare, bytes - start));
  });
}

class HostExecutor final : public Executor {
 public:
  Device device() const override { return Device::cpu(); }
  BufferRef allocate(std::int64_t bytes) override { return host_pool().allocate(bytes); }
  BufferRef allocate_temporary(std::int64_t bytes) override { return host_pool().allocate_temporary(bytes); }

  void upload(Buffer& to, std::span<const std::byte> from) override {
    copy_bytes(to.data, from.data(), std::ssize(from));
  }
  void download(std::span<std::byte> to, Buffer& from, std::int64_t offset) override {
    copy_bytes(to.data(), from.data + offset, std::ssize(to));
  }
  void copy(Buffer& to, Buffer& from, std::int64_t offset, std::int64_t bytes) override {
    copy_bytes(to.data, from.data + offset, bytes);
  }

  Fault* begin_checks(int count) override {
    faults_.assign(count, Fault{});
    return faults_.data();
  }
  std::span<const Fault> finish_checks() override { return faults_; }

  void synchronize() override {}

 private:
  std::vector<Fault> faults_;
};

}  // namespace

std::unique_ptr<Executor> make_host_executor() { return std::make_unique<HostExecutor>(); }

}  // namespace tarry
