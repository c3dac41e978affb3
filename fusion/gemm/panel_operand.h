#pragma once

#include "graph/plan.h"

namespace tarry::fusion {

/// If the GEMM reads all of a weight that is stored in panels (forms/panels.h), makes that its right operand,
/// and lists the columns and K in the order that the panels have them. Otherwise changes nothing.
bool match_panels(Step& step, SizeTable& sizes, const Target& target);

}  // namespace tarry::fusion
