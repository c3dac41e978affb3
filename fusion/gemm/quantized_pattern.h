#pragma once

#include <optional>
#include <string_view>

#include "fusion/dataflow/dataflow.h"

// Finds a block format in the operands of a GEMM, however its decoding was spelled. All that the match relies
// on (constants, extents and strides) becomes a guard of the plan, so a back end never refuses what is
// accepted here. graph/gemm.h lists the promises.
//
//     before:  right = float32(int8(where(half == 0, q[c, b, j] & 15, q[c, b, j] >> 4)) - 8) * float32(s[c,
//     b]) after:   right is Q4_0, with quants at q[c, b, j] and scales at s[c, b];  k (b | half, j)

namespace tarry::fusion {

/// Makes the step's GEMM a quantised one, with the weights on the right and its axes sorted, or tells why
/// not. Its operands must be described as floats already.
std::optional<std::string_view> match_quantized_gemm(Step& step, const Dataflow& flow);

}  // namespace tarry::fusion
