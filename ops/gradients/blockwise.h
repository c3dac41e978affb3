#pragma once

#include <functional>
#include <vector>

#include "ops/selection.h"
#include "tarry/list.h"

namespace tarry {

/// The part of one tensor that each block reads or computes.
struct Tiling {
  std::vector<Selection> parts;
  bool overlaps = false;  ///< If so, the blocks' results add up.
};

/// From a block's part of each input to its part of each result.
using BlockFunction = std::function<std::vector<Tensor>(List<Tensor> parts)>;

/// Runs `function` on one block after another, with gradient checkpointing: the tape holds only the inputs,
/// and the gradient computes each block again. That gradient is blockwise too, so a derivative of any order
/// has the intermediates of only one block in memory.
std::vector<Tensor> blockwise(const BlockFunction& function, const std::vector<Tensor>& inputs,
                              const std::vector<Tiling>& input_tilings,
                              const std::vector<Tiling>& result_tilings);

}  // namespace tarry
