#pragma once

#include "kernels/extern_function.h"

namespace tarry::cuda {

/// The sort of kernels/sort.h, in a GPU's memory.
void sort_on_device(Executor& executor, const DenseTensor& rows, const DenseTensor& order, bool descending);

}  // namespace tarry::cuda
