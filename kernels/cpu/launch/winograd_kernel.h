#pragma once

#include <memory>

#include "kernels/backend.h"

// A 3 x 3 convolution of stride 1 by Winograd's transform (microkernels/winograd.h), as 16 small GEMMs. The
// filters are transformed as they are used, so no larger copy of them is kept or read from memory.
//
//     for each block of tiles:
//       transform the input
//       for each panel of output channels:
//         for each block of input channels:
//           transform the filters
//           for each component: call the GEMM's microkernels
//         transform the output, and run the epilogue
//
// The transform would turn an infinity into NaN. So pixels with a result that is not finite are computed
// again, as a plain GEMM.

namespace tarry::cpu {

std::unique_ptr<Kernel> make_winograd_kernel(const Program& program);

}  // namespace tarry::cpu
