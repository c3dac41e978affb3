#pragma once

#include <functional>
#include <vector>

#include "tarry/list.h"
#include "tarry/tensor.h"

// Loops whose steps depend on each other. Each step is flushed by itself, so one plan serves all steps of all
// lengths. Inside a captured function nothing can be flushed, and the steps are recorded one after another.

namespace tarry {

/// What one step reads.
struct StepOperands {
  List<Tensor> states;
  List<Tensor> rows;  ///< One of each sequence.
  List<Tensor> weights;
};

struct Recurrence {
  /// Gives the next states, in the shapes and the one float dtype that they had. The backward pass also calls
  /// it on all steps at once, so it must allow the states and the rows a leading axis. It holds no tensor.
  std::function<std::vector<Tensor>(const StepOperands&)> step;
  std::vector<Tensor> states;     ///< Before the first step.
  std::vector<Tensor> sequences;  ///< At least one. The first axis of each counts the steps.
  std::vector<Tensor> weights{};
  int histories = 1;  ///< How many of the first states are wanted at every step.
  bool reverse = false;
};

struct Trajectory {
  std::vector<Tensor> histories;  ///< Row `t` is the state after the step that read row `t`.
  std::vector<Tensor> states;     ///< After the last step.
};

/// Runs the steps. The gradient is a recurrence too, in the other direction, and so is that one's.
Trajectory recur(const Recurrence& recurrence);

/// `stack`, for any number of rows of one shape and dtype, with a plan that does not depend on that number.
Tensor stack_steps(List<Tensor> rows);

}  // namespace tarry
