#pragma once

#include "tarry/tensor.h"

// Computed tensors whose elements do not lie in row-major order. Making one launches no kernel.

namespace tarry::testing {

/// The elements of a computed tensor, in memory with its axes in any order, reversed or with gaps. Along some
/// axes it may be broadcast, and so have other values. Sometimes the memory is borrowed, and fenced.
Tensor strided(const Tensor& dense, int seed);

/// Zeros that lie in their memory as the elements of `x` do.
Tensor zeros_laid_out_as(const Tensor& x);

}  // namespace tarry::testing
