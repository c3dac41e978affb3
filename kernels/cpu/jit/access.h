#pragma once

#include "kernels/cpu/jit/ir.h"

// Loads and stores of vectors. An unset mask means all lanes. A lane that is masked off never faults, is
// never written, and loads as 0. A bool is a byte in memory.

namespace tarry::cpu {

/// An element in memory, and those after it.
struct Place {
  Pointer base;
  DType dtype;
  Reg offset;  ///< In elements. If it is a vector, the access is a gather or a scatter.

  Place operator+(const Reg& elements) const { return {base, dtype, offset + elements}; }
  Place operator+(std::int64_t elements) const { return {base, dtype, offset + elements}; }
  Pointer pointer() const;
  Reg address() const;
};

/// `lanes` elements that lie `step` apart, which is -1 or from 1 to 4.
Reg load(const Place& place, int lanes = 1, const Reg& mask = {}, int step = 1);
void store(const Place& place, const Reg& value, const Reg& mask = {}, int step = 1);
/// Writes past the caches. The place must be aligned to a cache line. See `fence_non_temporal`.
void store_non_temporal(const Place& place, const Reg& value);
/// Prefetches the place's line into cache `level`, from 1 to 3. The address need not be valid.
void prefetch(const Place& place, int level);

/// A mask of the lanes with `first <= lane < end`. Either bound may lie outside the vector.
Reg lanes_between(const Reg& first, const Reg& end, int lanes);

}  // namespace tarry::cpu
