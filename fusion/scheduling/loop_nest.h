#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "graph/program.h"

// Turns values into loops, for one loop order. Each value is computed in the outermost loop that it can be
// (loop-invariant code motion). Reductions that do not need each other share a loop. What a later loop needs
// again waits in scratch, if that is cheaper than computing it again.
//
//   before   e = exp(x[j])                       after   for j:
//            s = reduce add(e for j)                       e = exp(x[j]);  scratch[j] = e;  s += e
//            y[j] = e * (1 / s)                          r = 1 / s
//                                                        for j:
//                                                          y[j] = scratch[j] * r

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
  /// What a trip through scratch costs, in additions. A cheaper one is computed again.
  int price;
  /// Whether to copy into scratch, before a loop, the rows that all its steps read. A strided row is then
  /// gathered once, as a point is for its distances to many centres.
  bool preloads = false;
};

/// Builds the loops that reach the goals, nested as in `order`, and adds them to the program's. A goal's
/// statement comes after all that its loop reads, so a store may overwrite what the same step loaded.
Block build_loop_nest(Program& program, std::vector<Goal> goals, std::span<const AxisId> order,
                      const ScratchPolicy& scratch);

}  // namespace tarry::fusion
