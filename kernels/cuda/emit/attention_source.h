#pragma once

#include <span>
#include <string>

#include "graph/plan.h"
#include "kernels/cuda/emit/gemm_source.h"

// Emits flash attention. The loops are in device/attention.cuh, and the three stages become the lambdas that
// those call. The optimizer has already found the key axis, and whether the softmax can be online.
//
//     stage 0:  s = 0.125 * (q @ k.mT)         score = [&](row, column, product) { return 0.125 * product; };
//     stage 1:  p = softmax(s)           ==>   term, shift, scale = [&](...) { ... };
//     stage 2:  y = p @ v                      online_softmax(sums, ..., scores, term, shift, scale, values);
//                                              finish_tile(sums, queries, values, finish);

namespace tarry::cuda {

/// The queries that a block takes, as device/attention.cuh has it.
inline constexpr int kAttentionRows = 64;

/// The kernel needs a block for each tile of `kAttentionRows` by `side` results, and takes each stage's
/// parameters in turn.
std::string attention_source(std::span<const Stage> stages, TileSide side, IndexWidth width);

}  // namespace tarry::cuda
