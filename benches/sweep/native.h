#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tarry/tensor.h"

namespace sweep {

/// One operation of operations.py, on the inputs that its expression reads, in that order.
struct Case {
  std::string name;
  std::vector<tarry::Tensor> operands;
  int axis;
  tarry::Tensor like;  ///< Has the shape and dtype of what is made from nothing.
  std::string folder;  ///< For files.
};

struct Runner {
  /// Records and evaluates the operation this many times.
  std::function<void(int calls)> run;
  /// Of the last time.
  std::function<std::vector<tarry::Tensor>()> results;
};

/// Nothing, if the interface does not have the operation. The case must outlive the runner.
std::optional<Runner> in_cpp(const Case& which);
std::optional<Runner> in_c(const Case& which);

}  // namespace sweep
