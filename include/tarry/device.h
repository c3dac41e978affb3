#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tarry/export.h"

namespace tarry {

enum class DeviceKind : std::uint8_t { Cpu, Cuda };

struct Device {
  DeviceKind kind = DeviceKind::Cpu;
  std::int16_t index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {DeviceKind::Cuda, static_cast<std::int16_t>(index)}; }
  /// From "cpu", "cuda" or "cuda:1".
  TARRY_API static Device parse(std::string_view name);

  friend bool operator==(Device, Device) = default;
};

TARRY_API std::string to_string(Device device);

/// How many CUDA devices there are: 0 without a usable driver. To learn why there is none, use `cuda:0`.
TARRY_API int cuda_device_count();

/// Where new tensors go: the device of this thread's innermost `StreamScope`, or else the CPU.
TARRY_API Device default_device();

}  // namespace tarry
