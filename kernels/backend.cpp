#include "kernels/backend.h"

#include "graph/fail.h"
#include "kernels/cpu/backend.h"

namespace tarry {

const Backend& backend_for(Device device) {
  if (device == Device::cpu()) return cpu::backend();
  throw Error(ErrorKind::Device, fmt::format("there is no device {}", device));
}

}  // namespace tarry
