#include "runtime/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include "runtime/cuda/timeline.h"

namespace tarry {
namespace {

class BorrowedBuffer final : public Buffer {
 public:
  explicit BorrowedBuffer(std::function<void()> release) : release_(std::move(release)) {}

 private:
  void reclaim() noexcept override {
    if (usage.home != nullptr || usage.guests != 0)
      cuda::clean_up([&] { cuda::Timeline::finish_using(*this); });
    drop_mapped_pages();
    if (release_) release_();
    delete this;
  }

  std::function<void()> release_;
};

}  // namespace

std::uint64_t Buffer::next_generation() {
  static constinit std::atomic<std::uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

void Buffer::drop_mapped_pages() const noexcept {
  static const std::int64_t page = sysconf(_SC_PAGESIZE);
  const auto head = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(data) % page);
  if (mapped_bytes >= head + page) madvise(data + head, (mapped_bytes - head) / page * page, MADV_DONTNEED);
}

BufferRef borrow_buffer(void* data, Access access, std::function<void()> release) {
  BufferRef buffer(new BorrowedBuffer(std::move(release)));
  buffer->data = static_cast<std::byte*>(data);
  buffer->access = access;
  buffer->borrowed = true;
  return buffer;
}

}  // namespace tarry
