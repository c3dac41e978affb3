#pragma once

#include "graph/plan.h"

namespace tarry::fusion {

/// Marks the loops of a nest that are to be vectorised, and the loads that are to be transposed for them.
/// Only `candidates` may be chosen. Returns an estimate of the nest's cost. It goes by strides and by the
/// extents that the plan is tied to, and never by other sizes, which would each need a kernel of their own.
double vectorize(Program& program, const Block& nest, AxisSet candidates, const Target& target);

}  // namespace tarry::fusion
