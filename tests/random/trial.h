#pragma once

#include <cstdint>
#include <string>

#include "tests/random/script.h"

namespace tarry::testing {

/// How many elements were read, and how many of those the oracle had something to say about.
struct Tally {
  std::int64_t results = 0;
  double checked = 0;  ///< The sum over the results of the share of their elements.
};

/// Runs a script fused, unfused, in its varied way, and as a replay. Describes the first disagreement with
/// the oracle or between the runs, or a waste of memory, or returns nothing.
std::string find_problem(const Script& script, Tally& tally);

/// The script as C++.
std::string to_string(const Script& script);

}  // namespace tarry::testing
