#pragma once

#include "runtime/buffer_pool.h"
#include "runtime/cuda/driver.h"

namespace tarry::cuda {

/// One stream's device memory. A buffer comes back here as soon as its tensor is gone, while its kernels may
/// still be running, so whoever takes it must `claim` it.
class DevicePool final : public BufferPool {
 public:
  explicit DevicePool(const Gpu& gpu) : gpu_(gpu) {}

  /// A buffer of exactly this size, which is freed with its tensor. It is slow, and lets a checker see an
  /// access that a pooled buffer's slack would hide.
  BufferRef allocate_unpooled(std::int64_t bytes);

 private:
  class Unpooled;

  std::byte* obtain(std::int64_t bytes) override;
  void give_back(std::byte* data, std::int64_t bytes) noexcept override;

  const Gpu& gpu_;
};

}  // namespace tarry::cuda
