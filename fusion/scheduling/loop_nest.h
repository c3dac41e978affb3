#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "graph/program.h"

namespace tarry::fusion {

/// Something to be done once for each point of `axes`, and the values that it needs.
struct Goal {
  std::vector<ValueId> needs;
  AxisSet axes;
  std::optional<Statement> statement;
};

struct ScratchPolicy {
  /// Whether a value for each point of these axes fits on chip.
  std::function<bool(AxisSet)> fits;
  /// What keeping a value costs, in additions. A cheaper one is computed again.
  int price;
  /// Whether to load, before a loop, the rows that all its steps read.
  bool preloads = false;
};

/// Builds the loops that reach the goals, nested as in `order`, and adds them to the program's. Each value
/// is computed in the outermost loop that it can be. Reductions that do not need each other share a loop, and
/// what a later loop needs again is kept if that is cheaper. Statements come after all that their loop reads.
Block build_loop_nest(Program& program, std::vector<Goal> goals, std::span<const AxisId> order,
                      const ScratchPolicy& scratch);

}  // namespace tarry::fusion
