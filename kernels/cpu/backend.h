#pragma once

#include "kernels/backend.h"

namespace tarry::cpu {

/// Explicitly vectorised LLVM IR, compiled in process for the host.
const Backend& backend();

}  // namespace tarry::cpu
