#pragma once

#include "graph/plan.h"

// Finds a float32 convolution with windows of 3 x 3 that move by one pixel, which Winograd's transform
// computes with 4 products in place of 9. All that it sees is the left operand's offset:
//
//   rows [n, y, x], k [i, j, c]      left = image[s*n + p*y + q*x + p*i + q*j + c]      with i, j < 3

namespace tarry::fusion {

/// Sets `Gemm::by_winograd`, or says why such a convolution does not get it. The axes must be sorted.
void match_winograd(Step& step, SizeTable& sizes, const Target& target);

}  // namespace tarry::fusion
