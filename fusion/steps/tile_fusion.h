#pragma once

#include "fusion/forms/forms.h"

// Tile fusion. Grouping ends a kernel at a GEMM whose result is reduced or multiplied again. If that result
// is larger than the GEMM's operands, as attention's scores are, its trip through memory is the main cost. So
// where it is read only row by row (row_chain.h), this pass joins the steps into one, whose stages run in
// turn on a few rows at a time.
//
//     step 0:  s = q @ k.mT                    step 0:  for each block of rows r:
//     step 1:  p = softmax(s)         ==>                   stage 0:  s = q[r] @ k.mT
//     step 2:  y = p @ v                                    stage 1:  p = softmax(s)
//                                                           stage 2:  y[r] = p @ v
//
// A target with `TileFusion::Rows` takes any such chain, and one with `TileFusion::Attention` only the
// pattern of attention.h. A GEMM that looks like a candidate and is left alone gets a `Refusal` with the
// reason. The first also marks attention, which its back end then runs with less work.

namespace tarry::fusion {

void fuse_tiles(Plan& plan, const Dataflow& flow, const std::vector<OpForm>& forms, const Target& target);

}  // namespace tarry::fusion
