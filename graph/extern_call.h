#pragma once

#include <vector>

namespace tarry {

class Routine;

struct ExternStep {
  const Routine* routine = nullptr;
  std::vector<int> ranks;  ///< Of the step's buffers. Its sizes are their shapes.
};

}  // namespace tarry
