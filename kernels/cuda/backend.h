#pragma once

#include "kernels/backend.h"

namespace tarry::cuda {

/// CUDA C++, compiled by NVRTC for one device. Throws a device error if that is missing.
const Backend& backend(int index);

/// Plans as for a large GPU, and gives the source, which is the same for every architecture.
/// It loads no library, and runs nothing.
const Backend& backend_without_device(int capability);

}  // namespace tarry::cuda
