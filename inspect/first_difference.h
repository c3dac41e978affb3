#pragma once

#include <map>
#include <vector>

#include "inspect/rerun.h"

namespace tarry::inspect {

/// If an output of a finished flush is not what it is unfused, a failure for each such output, which blames
/// the earliest op that differs. `stored` has every value that the flush's kernels wrote.
std::vector<Frame::Failure> find_first_difference(const Flush& flush, const Rerun& rerun,
                                                  const std::map<OpId, Elements>& stored);

}  // namespace tarry::inspect
