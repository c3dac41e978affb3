#include "tarry/memory.h"

#include <algorithm>
#include <cstring>

#include "graph/fail.h"
#include "io/byte_size.h"
#include "streams/queue.h"
#include "streams/shared_memory.h"
#include "streams/storage.h"
#include "streams/thread_state.h"

namespace tarry {
namespace {

/// The bytes that a view touches, counted from its first element.
struct Reach {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

Reach checked_reach(const MemoryView& memory, const CallSite& site) {
  const auto bytes = byte_size(memory.shape, memory.dtype);
  if (!bytes) fail(site, ErrorKind::Value, "no tensor can have shape {}", memory.shape);
  if (memory.strides.rank() != 0 && memory.strides.rank() != memory.shape.rank()) {
    fail(site, ErrorKind::Value, "strides {} do not match shape {}", memory.strides, memory.shape);
  }
  if (*bytes == 0) return {};
  if (memory.data == nullptr) fail(site, ErrorKind::Value, "the data of shape {} is null", memory.shape);
  if (memory.strides.rank() == 0) return {0, *bytes};

  Reach reach{0, size_of(memory.dtype)};
  for (int dim = 0; dim < memory.shape.rank(); ++dim) {
    std::int64_t span = 0;
    std::int64_t& side = memory.strides[dim] < 0 ? reach.begin : reach.end;
    if (__builtin_mul_overflow((memory.shape[dim] - 1) * size_of(memory.dtype), memory.strides[dim], &span) ||
        __builtin_add_overflow(side, span, &side) || side > kMostBytes || side < -kMostBytes) {
      fail(site, ErrorKind::Value, "strides {} reach beyond any memory at shape {}", memory.strides,
           memory.shape);
    }
  }
  return reach;
}

/// Any byte but 0 is true, and becomes 1. Pillow's masks, for one, hold 255.
void copy_bools(std::span<const std::byte> from, std::byte* to) {
  constexpr std::uint64_t kLowBits = 0x7F7F7F7F7F7F7F7F;
  std::size_t place = 0;
  for (std::uint64_t word = 0; place + sizeof(word) <= from.size(); place += sizeof(word)) {
    std::memcpy(&word, &from[place], sizeof(word));
    word = ((((word & kLowBits) + kLowBits) | word) & ~kLowBits) >> 7;  // Any low bit carries to the top one.
    std::memcpy(to + place, &word, sizeof(word));
  }
  for (; place < from.size(); ++place) to[place] = std::min(from[place], std::byte{1});
}

}  // namespace

Tensor borrow(const MemoryView& memory, std::function<void()> release, CallSite site) {
  site = site.named("borrow");
  BufferRef buffer =
      borrow_buffer(memory.data, memory.constant ? Access::ReadOnly : Access::Shared, std::move(release));
  if (checked_reach(memory, site).end > 0 && !is_aligned(memory.data, memory.dtype)) {
    fail(site, ErrorKind::Value, "{} data at {} is not aligned to its elements, so it can only be copied",
         memory.dtype, memory.data);
  }
  if (memory.device != Device::cpu()) {
    // The lender's work may be waiting on this thread's stream, so other streams must follow that one.
    const Queue::Lock lock(*this_thread().queue(memory.device));
    lock.executor().claim(*buffer);
    lock.executor().publish(*buffer);
  }
  return from_storage({std::move(buffer), 0, memory.strides}, memory.shape, memory.dtype, memory.device,
                      site);
}

Tensor copy_from(const MemoryView& memory, CallSite site) {
  site = site.named("copy_from");
  const Reach reach = checked_reach(memory, site);
  if (reach.end == 0) return from_storage({}, memory.shape, memory.dtype, memory.device, site);

  const bool dense = memory.strides.rank() == 0 || is_dense(memory.shape, memory.strides);
  if (memory.device != Device::cpu() || (!dense && is_aligned(memory.data, memory.dtype))) {
    Tensor copy = copy_now(borrow(memory, {}, site), site);
    eval(copy);  // Throws if it has failed.
    return copy;
  }
  const std::span bytes(static_cast<const std::byte*>(memory.data) + reach.begin, reach.end - reach.begin);
  if (memory.dtype == DType::Bool) {
    return from_host(memory.shape, DType::Bool, site, [&](std::byte* bools) { copy_bools(bytes, bools); });
  }
  const Tensor flat = from_host(bytes, {std::ssize(bytes)}, DType::UInt8, memory.device, site);
  const Tensor aligned =
      from_storage({storage_of(flat, site).buffer, -reach.begin, dense ? Shape() : memory.strides},
                   memory.shape, memory.dtype, memory.device, site);
  return dense ? aligned : record_copy(aligned, site);
}

}  // namespace tarry
