#pragma once

#include <cstddef>
#include <vector>

#include "fusion/steps/row_chain.h"

// The attention pattern: a row chain of a GEMM, a program that reduces along each row, and a GEMM over those
// rows. It is found by its structure, however it was written. A target that has flash attention (Dao et al.,
// 2022) runs it a tile of keys at a time, so not even one row of scores is stored.
//
//     s = q @ k.mT                               for each tile of keys:
//     m = max(s); e = exp(s - m); t = sum(e)         s = q @ k[tile].mT
//     p = e / t                            ==>       raise m to max(s), and rescale t and y to match
//     y = p @ v                                      e = exp(s - m); t += sum(e); y += e @ v[tile]
//                                                y /= t
//
// That is the online softmax. Any other row program takes a pass over the keys for each reduction, and one
// more for the second GEMM.
//
// A target that passes on whole rows needs no rescaling. It still gains from knowing the softmax: it divides
// `y` instead of `e`, and it leaves out the keys that a mask in the first GEMM's epilogue hides.

namespace tarry::fusion {

inline constexpr std::size_t kAttentionStages = 3;

/// Why a chain of at most `kAttentionStages` links cannot run as flash attention.
Obstacle obstacle_to_attention(const RowChain& chain, const std::vector<Step>& steps, const Dataflow& flow,
                               const Target& target);

/// Makes the joined step of such a chain a `StepKind::Attention`, and fills in its middle stage's key axis
/// and online softmax.
void mark_as_attention(Step& step);

/// Whether a chain is a GEMM, a softmax of just what that passes on, and a GEMM of just the softmax.
bool is_attention_by_rows(const RowChain& chain, const std::vector<Step>& steps, const Dataflow& flow);

/// Fills in the softmax of the joined step of such a chain, and the axes of its mask.
void mark_as_attention_by_rows(Step& step);

}  // namespace tarry::fusion
