#pragma once

#include "fusion/forms/forms.h"
#include "graph/plan.h"

// Runs between lowering and scheduling, and fills in a step's `Gemm`: which operand is the right one, which
// axes are rows, columns and batch, and how each operand is stored and encoded. This is the only place that
// looks for patterns in a GEMM's operands. Back ends read the result, and emit.
//
//   before   v0 = x[K*i0 + i2]                  after   rows [i0], columns [i1], k [i2]
//            v1 = float32(w[K*i1 + i2])                 left:  plain, in place in x
//            v2 = reduce add(v0 * v1 for i2)            right: widened bfloat16, in place in w

namespace tarry::fusion {

/// False if the step is a candidate for a quantised GEMM and turns out not to be one. The reason is then in
/// `refused`, and the graph must be planned again.
[[nodiscard]] bool describe_gemm(Step& step, const Dataflow& flow, const std::vector<OpForm>& forms,
                                 const Target& target, RefusedCandidates& refused);

}  // namespace tarry::fusion
