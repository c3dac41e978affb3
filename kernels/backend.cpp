#include "kernels/backend.h"

#include <charconv>

#include "graph/fail.h"
#include "kernels/cpu/backend.h"
#include "kernels/cuda/backend.h"

namespace tarry {

const Backend& backend_for(Device device) {
  if (device == Device::cpu()) return cpu::backend();
  if (device.kind == DeviceKind::Cuda) return cuda::backend(device.index);
  throw Error(ErrorKind::Device, fmt::format("there is no device {}", device));
}

const Backend& backend_for_target(std::string_view target) {
  constexpr std::string_view kPrefix = "cuda:sm_";
  if (!target.starts_with(kPrefix)) return backend_for(Device::parse(target));
  int capability = 0;
  const auto [end, error] = std::from_chars(target.begin() + kPrefix.size(), target.end(), capability);
  if (error != std::errc() || end != target.end() || capability < 50 || capability > 999) {
    throw Error(ErrorKind::Value,
                fmt::format("'{}' is not a target: name an architecture, as in cuda:sm_90", target));
  }
  return cuda::backend_without_device(capability);
}

}  // namespace tarry
