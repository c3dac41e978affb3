#pragma once

#include <memory>
#include <string>

#include "kernels/cpu/jit/jit.h"

namespace tarry::cpu {

/// Loads an object file into this process, and binds what it calls to libm, libgcc and SLEEF.
std::shared_ptr<const Code> link(const std::string& object);

}  // namespace tarry::cpu
