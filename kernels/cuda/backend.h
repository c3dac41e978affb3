#pragma once

#include "kernels/backend.h"

// The CUDA back end. Each folder builds on those before it:
// - device/ is the library of CUDA C++ that kernels call;
// - emit/ writes a step's kernel over that library, as text, and needs no device;
// - launch/ compiles it with NVRTC, sizes its grid for each launch, and calls cuBLASLt.

namespace tarry::cuda {

/// CUDA C++, compiled by NVRTC for one device. Throws a device error if that is missing.
const Backend& backend(int index);

/// Plans as for a large GPU, and gives the source, which is the same for every architecture.
/// It loads no library, and runs nothing.
const Backend& backend_without_device(int capability);

}  // namespace tarry::cuda
