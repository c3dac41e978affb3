#pragma once

#include <vector>

#include "graph/plan.h"
#include "tarry/tensor.h"

namespace tarry::testing {

/// Zeros in memory.
Tensor input(const Shape& shape, DType dtype = DType::Float32);

/// What a flush of these pending tensors would give the optimizer.
Graph graph_of(const std::vector<Tensor>& results);

/// A processor with AVX-512 and four cores, whatever this machine is.
Target cpu_target();
/// An H100.
Target cuda_target();

}  // namespace tarry::testing
