#pragma once

#include "kernels/cpu/loops/value_emitter.h"

// Loop partitioning: a vector loop runs as several in a row, cut where its steps change their nature. It is
// cut at each edge between the pieces of a concat (pieces.h), and at the first cache line of a non-temporal
// store, which must be aligned:
//
//   before   for i < n: y[i] = f(i)
//
//   after    for i < head: y[i] = f(i)               up to where y + i is aligned
//            for head <= i < n: y[i] = f(i)          non-temporal
//
// The partitions share one copy of the code, and their bounds are found as it runs.

namespace tarry::cpu {

/// Whether the host lets this store be non-temporal at this launch. Unset for one that never is.
Reg may_be_non_temporal(Ir& ir, const Program& program, int store);

/// The store that a vector loop is aligned for, in case it is non-temporal: its first, if that is contiguous.
/// -1 if there is none.
int aligned_store(const Program& program, const Loop& loop);

/// Where the partition that starts at `rest.from` ends: at the next edge of one of `values.regions`, where
/// the aligned store reaches a cache line, or at `rest.to`.
Reg end_of_partition(const Program& program, const Loop& loop, const Range& rest, ValueEmitter& values);

}  // namespace tarry::cpu
