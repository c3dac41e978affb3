#pragma once

#include <string>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cuda/launch/compiler.h"
#include "runtime/cuda/executor.h"
#include "tests/support/harness.h"

// Tests tagged [simulator] use its controls or its second device. The rest also run on a GPU.

namespace tarry::testing {

/// One of the controls in simulator.h, from the driver that is loaded.
#define SIMULATOR(function) reinterpret_cast<decltype(&(function))>(cuda::driver().symbol(#function))

/// Submits a tensor's work and does not wait for it.
void submit(const Tensor& tensor);

/// The source of the kernels that computing the tensor launches.
std::string source_for(const Tensor& tensor, std::string_view target = "cuda:sm_90");
int count_of(std::string_view text, std::string_view piece);

/// How often `action` calls a function of the simulator.
std::int64_t calls_during(const char* function, const std::function<void()>& action);

/// Memory on the first device that is not Tarry's.
class DeviceMemory {
 public:
  explicit DeviceMemory(std::int64_t bytes);
  ~DeviceMemory();
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;

  void* data() const { return std::bit_cast<void*>(address_); }
  /// On a stream of its own, which it waits for.
  void write(std::int64_t offset, std::span<const std::byte> bytes) const;

 private:
  cuda::Address address_ = 0;
};

/// A stream made as a program around Tarry would make it.
class CallersStream {
 public:
  explicit CallersStream(int device = 0);
  ~CallersStream();
  CallersStream(const CallersStream&) = delete;
  CallersStream& operator=(const CallersStream&) = delete;

  cuda::StreamHandle handle() const { return handle_; }

 private:
  const cuda::Gpu& gpu_;
  cuda::StreamHandle handle_ = nullptr;
};

}  // namespace tarry::testing
