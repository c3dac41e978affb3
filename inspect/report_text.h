#pragma once

#include <string>

#include "inspect/analysis.h"

namespace tarry::inspect {

/// A kernel's heading, a line for each of its ops, and the boundaries that it ends in.
std::string kernel_text(const Analysis& analysis, int index);

}  // namespace tarry::inspect
