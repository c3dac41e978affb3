#pragma once

#include <vector>

#include "inspect/history.h"
#include "tarry/profile.h"

// A history, added up.

namespace tarry::inspect {

/// Over all flushes. Times are nanoseconds.
struct Totals {
  std::int64_t launches = 0;
  std::int64_t plans = 0;
  std::int64_t compiled = 0;
  std::int64_t loaded = 0;
  /// From a flush's first op to its start, and so with whatever else the program did meanwhile.
  double recording = 0;
  double planning = 0;
  double preparing = 0;
  double running = 0;
};
Totals totals_of(const History& history);

/// The one that took longest in all comes first.
std::vector<KernelProfile> kernel_profiles(const History& history);

/// The flushes that had one cause at one line.
struct CauseTotal {
  int first_flush;
  std::int64_t flushes = 0;
  std::int64_t launches = 0;
  double running = 0;
};
/// The most frequent comes first.
std::vector<CauseTotal> cause_totals(const History& history);

/// The value that this share of the others lie below, or 0 if there are none. It reorders them.
double quantile(std::vector<double>& values, double share);

}  // namespace tarry::inspect
