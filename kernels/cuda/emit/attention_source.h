#pragma once

#include <span>
#include <string>

#include "graph/plan.h"
#include "kernels/cuda/emit/gemm_source.h"

namespace tarry::cuda {

/// A block takes this many rows, and goes along them this many scores at a time.
inline constexpr int kAttentionRows = 64;

/// One kernel for three stages: a product that gives scores, a row program that turns them into weights, and
/// a product of those with values. Scores and weights are only ever in registers. It wants a block for each
/// tile of `kAttentionRows` by `side` results, and takes each stage's parameters in turn.
std::string attention_source(std::span<const Stage> stages, TileSide side, IndexWidth width);

}  // namespace tarry::cuda
