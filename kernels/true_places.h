#pragma once

#include "kernels/extern_function.h"

namespace tarry {

/// For the CPU. Takes bools, and gives as int64 the row-major places of the first so many that are true.
const ExternFunction& true_places_function();

}  // namespace tarry
