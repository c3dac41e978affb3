#pragma once

#include "fusion/forms/forms.h"

// Decides which contractions become GEMMs, and records why the others stay reductions.
//
//     [64, 512] @ [512, 256]   ->  Gemm
//     [512] @ [512, 256]       ->  Reduction; not GEMM: a matrix-vector product reuses nothing
//     [512] @ (quants * scales) ->  Gemm, as a candidate for the quantised microkernels
//
// Those microkernels pay even for one row, but whether they apply shows only in the lowered kernel, which has
// the strides. So this pass names candidates, and fusion/gemm/quantized_pattern.h decides. If that refuses
// one, the graph is planned again without it, exactly as if the product had never looked quantised.

namespace tarry::fusion {

/// Sets the form of a contraction, and its refusals. If it is to be unrolled, the plan is tied to its
/// extents.
void choose_contraction_form(OpId id, const Dataflow& flow, std::vector<OpForm>& forms, const Target& target,
                             const RefusedCandidates& refused);

}  // namespace tarry::fusion
