#pragma once

#include "fusion/dataflow/dataflow.h"

// Lowers an extern call to a step of its own. There are no loops to make: the step only lists the buffers and
// their shapes, and says which results are read.
//
//     %1 = sort(%0), %2 = result(%1)   ->   extern sort, buffers [%0, %1, %2], ops [%1, %2]

namespace tarry::fusion {

Step lower_call(OpId call, const Dataflow& flow);

}  // namespace tarry::fusion
