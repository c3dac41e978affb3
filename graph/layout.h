#pragma once

#include <array>
#include <optional>
#include <vector>

#include "graph/bit_set.h"
#include "tarry/shape.h"

namespace tarry {

/// Some of a tensor's dimensions.
using DimSet = BitSet<std::uint8_t>;
static_assert(DimSet::kCapacity >= kMaxRank);

/// How a view's indices lead into its source: `source[s] = start[s] + sum of step[d] * index[d]`, over the
/// dimensions `d` that move along `s`. This says slices, flips, permutations, broadcasts and windows.
struct IndexMap {
  static constexpr std::int8_t kBroadcast = -1;

  std::array<std::int8_t, kMaxRank> along{};
  std::array<std::int64_t, kMaxRank> step{};
  std::array<std::int64_t, kMaxRank> start{};
  /// The dimensions that span their source dimension by construction, and not by the chance of equal sizes.
  DimSet whole;
};

/// Where a tensor's elements lie, counted in elements from its first.
struct Layout {
  Shape strides;
  std::int64_t offset = 0;
};

/// Row-major, but for `last_dim`, which if set is last in memory.
Shape dense_strides(const Shape& shape, int last_dim = -1);
bool is_dense(const Shape& shape, const Shape& strides);

/// The layout of a view of memory that has `strides`.
Layout view_layout(const Shape& strides, const IndexMap& map, int view_rank);
/// The same, into `view_strides`, which has the view's rank. Gives the offset.
std::int64_t view_layout(const Shape& strides, const IndexMap& map, Shape& view_strides);

/// Neighbouring dimensions before and after a reshape that hold the same elements. None has size 1.
struct ReshapeRun {
  DimSet from;
  DimSet to;
};
std::vector<ReshapeRun> reshape_runs(const Shape& from, const Shape& to);

/// The layout of a reshape, where strides can say it.
std::optional<Layout> reshape_layout(const Shape& from, const Shape& strides, const Shape& to);

}  // namespace tarry
