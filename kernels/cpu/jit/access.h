#pragma once

#include "kernels/cpu/jit/ir.h"

// Loads and stores. A mask may be unset, for all lanes. What a mask leaves out is not touched, and reads as
// 0.

namespace tarry::cpu {

/// An element in memory, and those after it.
struct Place {
  Pointer base;
  DType dtype;
  Reg offset;  ///< In elements. A vector gives each lane a place of its own.

  Place operator+(const Reg& elements) const { return {base, dtype, offset + elements}; }
  Place operator+(std::int64_t elements) const { return {base, dtype, offset + elements}; }
  Pointer pointer() const;
  Reg address() const;
};

/// `lanes` elements that lie `step` apart, which is -1 or from 1 to 4.
Reg load(const Place& place, int lanes = 1, const Reg& mask = {}, int step = 1);
void store(const Place& place, const Reg& value, const Reg& mask = {}, int step = 1);
/// Writes past the caches. The place must be aligned to a cache line.
void stream(const Place& place, const Reg& value);
/// Asks for the place's cache line, which need not exist, in cache `level`.
void prefetch(const Place& place, int level);

/// The lanes from `first` up to `end`, which may be any numbers.
Reg lanes_between(const Reg& first, const Reg& end, int lanes);

}  // namespace tarry::cpu
