#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/program.h"

namespace tarry {

/// How the lanes of a vector lie in memory, from the quickest to the slowest.
enum class AccessPattern : std::uint8_t {
  Scalar,      ///< Outside any vector loop, or the same element for every lane.
  Contiguous,  ///< `x[i]`.
  Reversed,    ///< `x[n - i]`.
  Shuffled,    ///< `x[2 * i]`: whole vectors, and then a shuffle.
  Transposed,  ///< `x[n * i + j]`, a tile at a time.
  Strided,     ///< `x[n * i]`: one element at a time.
  Indexed,     ///< `x[index[i]]`, or a quotient or remainder of `i`: one element at a time.
};
std::string_view name_of(AccessPattern pattern);

/// The pattern of an offset in a loop that is vectorised along `axis`. It is never `Transposed`.
AccessPattern pattern_along(const Program& program, ValueId offset, AxisId axis);

/// A load or a store in its place in a loop nest.
struct VectorAccess {
  int buffer;
  bool is_store;
  AccessPattern pattern;
  bool is_masked;  ///< Its condition differs between lanes.
};

/// Those of one nest of a scheduled program.
std::vector<VectorAccess> accesses_in(const Program& program, const Block& nest);

}  // namespace tarry
