#pragma once

#include <string>
#include <vector>

#include "graph/program.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/words.h"

namespace tarry::cpu {

/// The most steps that a lane loop takes at once. Boxes cut along one should be multiples of it.
inline constexpr std::int64_t kWidestLanes = 128;

struct Emitted {
  /// It defines `body`, and for a product `left` and `right` too.
  std::string ir;
  std::vector<Area> areas;
};

Emitted emit(const Program& program, const InstructionSet& set);

}  // namespace tarry::cpu
