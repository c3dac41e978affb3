#pragma once

#include <string>
#include <vector>

#include "graph/program.h"
#include "kernels/cpu/jit/instruction_set.h"
#include "kernels/cpu/loops/words.h"

namespace tarry::cpu {

struct Emitted {
  /// It defines `body`, and for a product `left` and `right` too.
  std::string ir;
  std::vector<Area> areas;
};

Emitted emit(const Program& program, const InstructionSet& set);

}  // namespace tarry::cpu
