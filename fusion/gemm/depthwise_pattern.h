#pragma once

#include <optional>
#include <string_view>

#include "fusion/dataflow/dataflow.h"

// Describes a lowered depthwise convolution (graph/gemm.h): its pixels and channels, where its image is,
// the bounds of the padding, and whether the windows overlap.
//
//   before   v0 = 0 <= 2*i0 + i2 - 1 < L                         after   rows [i0], columns [i1], k [i2]
//            v1 = where(v0, x[2*C*i0 + C*i2 + i1 - C if v0], 0)          image x, bounds (v0), fill 0
//            v2 = reduce add(w[3*i1 + i2] * v1 for i2 < 3)               3 taps, with a stride of 2

namespace tarry::fusion {

/// Fills in the step's `Gemm` and `Depthwise`, or says why the microkernel cannot read its image.
std::optional<std::string_view> match_depthwise(Step& step, const Dataflow& flow);

}  // namespace tarry::fusion
