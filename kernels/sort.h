#pragma once

#include "kernels/routine.h"

namespace tarry {

struct SortKind {
  bool descending;
  bool gives_values;  ///< Only on the CPU.
};

/// Takes rows `[..., n]` of any dtype, and gives as int64 `[..., k]` the first `k` indices of each row's
/// stable sort, or else all its values. NaN is the largest value, and the two zeros are equal.
const Routine& sort_routine(SortKind kind);

/// The same on the host's memory.
void sort_on_host(const DenseTensor& rows, const DenseTensor& result, SortKind kind);

}  // namespace tarry
