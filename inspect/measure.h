#pragma once

#include "tarry/compare.h"

namespace tarry::inspect {

/// Something to run many times.
struct Subject {
  /// Gives one run's inputs, computed. It is not timed.
  std::function<std::vector<Tensor>()> prepare;
  /// Records one run. It has the only handles to inputs that were made for it, so their memory may be reused.
  std::function<std::vector<Tensor>(std::vector<Tensor>)> record;
};

Comparison compare_subject(const Subject& subject, const CompareOptions& options);

}  // namespace tarry::inspect
