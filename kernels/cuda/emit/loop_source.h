#pragma once

#include <string>

#include "kernels/cuda/emit/index_width.h"
#include "kernels/cuda/emit/mapping.h"

namespace tarry::cuda {

/// The kernel for a program with no GEMM. After the program's own parameters it takes the spread's
/// tasks, stretches and column team, and whether the streams are aligned.
std::string loop_source(const Program& program, const Mapping& mapping, IndexWidth width);

}  // namespace tarry::cuda
