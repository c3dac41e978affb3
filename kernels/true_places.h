#pragma once

#include "kernels/routine.h"

namespace tarry {

/// For the CPU. Takes bools, and gives as int64 the row-major places of the first so many that are true.
const Routine& true_places_routine();

}  // namespace tarry
