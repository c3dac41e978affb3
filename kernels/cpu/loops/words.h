#pragma once

#include <cstdint>
#include <vector>

#include "graph/program.h"
#include "kernels/cpu/jit/entry.h"
#include "kernels/cpu/tuning.h"

namespace tarry::cpu {

/// The most steps that a vector loop takes at once.
inline constexpr std::int64_t kWidestLanes = 128;

/// A scratch buffer that the host gives each thread: `bytes` for each point of the box along the axes `over`.
struct Area {
  AxisSet over;
  int bytes;
  /// It holds a transposed load. The host puts the transposing function in the word after its address.
  bool transposed = false;
};

/// The calling convention of a generated function: the positions in its one array of words. The launch's
/// arguments come first, and then these. A call covers one box of the loop nest, from `from(axis)` to
/// `to(axis)`, so the host can cut the work for threads and caches without another compile.
class Words {
 public:
  /// Only so many stores have a bit in `non_temporal`.
  static constexpr int kNonTemporalStores = 64;

  explicit Words(const Program& program)
      : first_(program.argument_count()), areas_(first_ + 3 + 3 * static_cast<int>(program.axes.size())) {}

  int faults() const { return first_; }
  /// Bit n is set if store n may be non-temporal.
  int non_temporal() const { return first_ + 1; }
  /// The address of a GEMM's tile, extrapolated to where all counters are 0. `tile_step` gives its strides.
  int tile() const { return first_ + 2; }
  int from(AxisId axis) const { return first_ + 3 + 3 * axis; }
  int to(AxisId axis) const { return from(axis) + 1; }
  int tile_step(AxisId axis) const { return from(axis) + 2; }
  int area(int number) const { return areas_ + 2 * number; }

 private:
  int first_;
  int areas_;
};

}  // namespace tarry::cpu
