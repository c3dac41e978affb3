#include "tarry/device.h"

#include <charconv>

#include "graph/fail.h"

namespace tarry {

Device Device::parse(std::string_view name) {
  if (name == "cpu") return cpu();
  if (name == "cuda") return cuda();
  if (constexpr std::string_view kPrefix = "cuda:"; name.starts_with(kPrefix)) {
    std::uint8_t index = 0;
    const auto [end, error] = std::from_chars(name.begin() + kPrefix.size(), name.end(), index);
    if (error == std::errc() && end == name.end()) return cuda(index);
  }
  throw Error(ErrorKind::Value, fmt::format("'{}' is not a device: use cpu, cuda or cuda:N", name));
}

std::string to_string(Device device) {
  if (device.kind > DeviceKind::Cuda)
    throw Error(ErrorKind::Device, fmt::format("{} is no kind of device", static_cast<int>(device.kind)));
  return device.kind == DeviceKind::Cpu ? "cpu" : fmt::format("cuda:{}", device.index);
}

}  // namespace tarry
