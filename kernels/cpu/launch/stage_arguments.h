#pragma once

#include <vector>

#include "kernels/backend.h"

namespace tarry::cpu {

/// One stage's part of the arguments of a tile-fused launch. A tensor that is passed on has no address here.
struct StageArguments {
  void bind(const Stage& stage, const Launch& launch) {
    arguments.clear();
    buffers.clear();
    for (const int argument : stage.arguments) {
      arguments.push_back(argument < 0 ? 0 : launch.arguments[argument]);
      if (buffers.size() < stage.program.buffers.size())
        buffers.push_back(argument < 0 ? nullptr : launch.buffers[argument]);
    }
    row_bytes = stage.row_bytes < 0 ? 0 : launch.arguments[stage.row_bytes];
  }

  std::vector<std::int64_t> arguments;
  std::vector<Buffer*> buffers;
  std::int64_t row_bytes = 0;
};

}  // namespace tarry::cpu
