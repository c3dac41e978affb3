#pragma once

#include "kernels/routine.h"

namespace tarry {

/// Takes rows `[..., n]` of any dtype, and gives as int64 `[..., k]` the first `k` indices of each row's
/// stable sort. NaN is the largest value, and the two zeros are equal.
const Routine& sort_routine(bool descending);

/// The same on the host's memory.
void sort_on_host(const DenseTensor& rows, const DenseTensor& order, bool descending);

}  // namespace tarry
