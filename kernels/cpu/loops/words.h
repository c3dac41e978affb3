#pragma once

#include <cstdint>
#include <vector>

#include "graph/program.h"
#include "kernels/cpu/jit/entry.h"

namespace tarry::cpu {

inline constexpr std::int64_t kCacheLine = 64;
/// The most steps that a vector loop takes at once.
inline constexpr std::int64_t kWidestLanes = 128;

/// Memory in which a kernel keeps `bytes` for each point of its box along the axes `over`.
struct Area {
  AxisSet over;
  int bytes;
  /// For a transposed load: the function that turns it goes in the word after the area's address.
  bool transposed = false;
};

/// Where things are in a kernel's words: first the launch's arguments, and then these. A call covers one box
/// of the loop nest, so that the host decides how work is cut for threads and caches.
class Words {
 public:
  explicit Words(const Program& program)
      : first_(program.argument_count()), areas_(first_ + 3 + 3 * static_cast<int>(program.axes.size())) {}

  int faults() const { return first_; }
  /// Bit n is set if store n may go past the caches.
  int non_temporal() const { return first_ + 1; }
  /// Where a product's tile would have its element for all counters at 0.
  int tile() const { return first_ + 2; }
  int from(AxisId axis) const { return first_ + 3 + 3 * axis; }
  int to(AxisId axis) const { return from(axis) + 1; }
  int tile_step(AxisId axis) const { return from(axis) + 2; }
  int area(int number) const { return areas_ + 2 * number; }

 private:
  int first_;
  int areas_;
};

/// Rows of a transposed area are this much longer than their elements, so that they fall in different cache
/// sets.
inline constexpr std::int64_t kTransposedPadding = 16;

}  // namespace tarry::cpu
