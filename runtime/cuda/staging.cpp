#include "runtime/cuda/staging.h"

#include <algorithm>
#include <cstring>

#include "graph/fail.h"
#include "graph/rounding.h"

namespace tarry::cuda {

std::byte* allocate_pinned(std::int64_t bytes) {
  void* memory = nullptr;
  const auto& allocate = driver().cuMemHostAlloc;
  const int status = allocate.attempt(&memory, bytes, kPinnedForAllContexts | kPinnedAndMapped);
  if (status == kOutOfMemory)
    throw Error(ErrorKind::Memory, fmt::format("no pinned memory for {} bytes", bytes));
  allocate.check(status);
  return static_cast<std::byte*>(memory);
}

std::byte* Staging::reserve(std::size_t bytes, StreamHandle stream) {
  if (used_ + bytes > kHalfBytes) {
    driver().cuEventRecord(halves_[current_].idle, stream);
    if (const Half& other = halves_[1 - current_]; other.idle != nullptr)
      driver().cuEventSynchronize(other.idle);
    current_ = 1 - current_;
    used_ = 0;
  }
  Half& half = halves_[current_];
  if (half.idle == nullptr) half.idle = make_event();
  if (half.data == nullptr) half.data = allocate_pinned(kHalfBytes);
  constexpr std::size_t kAlignment = 256;
  return half.data + std::exchange(used_, round_up(used_ + bytes, kAlignment));
}

void Staging::upload(Address to, std::span<const std::byte> from, StreamHandle stream) {
  for (std::size_t done = 0; done < from.size(); done += kHalfBytes) {
    const std::size_t bytes = std::min(kHalfBytes, from.size() - done);
    std::byte* const staged = reserve(bytes, stream);
    std::memcpy(staged, from.data() + done, bytes);
    driver().cuMemcpyAsync(to + done, address_of(staged), bytes, stream);
  }
}

void Staging::download(std::span<std::byte> to, Address from, StreamHandle stream) {
  const auto request = [&](std::size_t start) {
    const std::size_t bytes = std::min(kHalfBytes, to.size() - start);
    std::byte* const staged = reserve(bytes, stream);
    driver().cuMemcpyAsync(address_of(staged), from + start, bytes, stream);
    return staged;
  };
  std::size_t done = 0;
  const std::byte* arriving = request(0);
  for (; done + kHalfBytes < to.size(); done += kHalfBytes) {
    const std::byte* const next = request(done + kHalfBytes);
    driver().cuEventSynchronize(halves_[1 - current_].idle);
    std::memcpy(to.data() + done, std::exchange(arriving, next), kHalfBytes);
  }
  driver().cuStreamSynchronize(stream);
  std::memcpy(to.data() + done, arriving, to.size() - done);
  used_ = 0;
}

}  // namespace tarry::cuda
