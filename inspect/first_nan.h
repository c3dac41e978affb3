#pragma once

#include <vector>

#include "inspect/rerun.h"

namespace tarry::inspect {

/// A failure for each of a finished flush's outputs that has a NaN or an infinity which nobody asked for. It
/// blames the earliest op that made one of those.
std::vector<Frame::Failure> find_first_nans(const Flush& flush, Rerun& rerun);

}  // namespace tarry::inspect
