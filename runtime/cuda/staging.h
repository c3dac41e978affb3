#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "runtime/cuda/driver.h"

namespace tarry::cuda {

/// Host memory that the device can reach, at the same address. Throws a memory error if there is none.
std::byte* allocate_pinned(std::int64_t bytes);

/// One stream's transfers to and from ordinary host memory. They pass through two halves of pinned memory, so
/// that the host fills or empties one while the device works on the other.
class Staging {
 public:
  /// Returns once `from` is copied out, which may be before it reaches the device.
  void upload(Address to, std::span<const std::byte> from, StreamHandle stream);
  void download(std::span<std::byte> to, Address from, StreamHandle stream);

 private:
  static constexpr std::size_t kHalfBytes = 4 << 20;
  struct Half {
    std::byte* data = nullptr;
    EventHandle idle = nullptr;  ///< Recorded when the other half takes over.
  };

  /// Room that no transfer in flight is using.
  std::byte* reserve(std::size_t bytes, StreamHandle stream);

  std::array<Half, 2> halves_;
  int current_ = 0;
  std::size_t used_ = 0;
};

}  // namespace tarry::cuda
