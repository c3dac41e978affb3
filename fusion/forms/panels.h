#pragma once

#include "fusion/forms/forms.h"

// Finds weights that are stored as a GEMM's microkernels read them: in panels of a few columns, one after
// another. Such a weight needs no packed copy, so it is in memory once. To the graph it is only a reshape:
//
//   p: [n / 64, k, 64] in memory
//   w = reshape(transpose(p, (1, 0, 2)), (k, n))      w[i, j] is p[j / 64, i, j % 64]
//   y = x @ w                                         a GEMM, even if x is one row
//
// A narrow weight's panels hold groups of steps, as a dot instruction takes them: [n / 64, k / 4, 64, 4].

namespace tarry::fusion {

/// Whether an operand of the contraction is such a weight. If so, sets `is_of_panels` in the form of its
/// reshape, and gives the contraction's columns a single loop.
bool find_panels(OpId contraction, const Dataflow& flow, std::vector<OpForm>& forms, const Target& target);

}  // namespace tarry::fusion
