#pragma once

#include <cstdint>

// What attention's generated functions are given beside their stage's own words. `Words::tile` has the
// address of one of these structs. A function covers a range of its stage's last row axis, at one point of
// the other row axes.

namespace tarry::cpu {

/// What the softmax has found for one row.
struct RowTotals {
  /// If the mask is a matrix in memory, the address of a later row of it. The exponentials, which wait for
  /// nothing else, prefetch that.
  std::int64_t later_mask;
  float max;
  float sum;
  /// What each exponential is multiplied by to give its weight. NaN if no one number will do, or if the keys
  /// that were left out would have counted.
  float factor;
};

/// Some rows of scores, which become exponentials in place. Each has room for whole vectors.
struct ScoreRows {
  float* scores;  ///< Of the first row, at key 0.
  std::int64_t pitch;
  RowTotals* totals;
  /// The keys that are computed. The first is a multiple of the vector's lanes.
  std::int64_t from;
  std::int64_t to;
  float highest_hidden;  ///< No other key has a higher score.
};

/// The arguments of `rescale`, which has no stage. It multiplies each row of sums by its factor.
struct RescaleWords {
  float* sums;
  std::int64_t pitch;
  std::int64_t rows;
  std::int64_t columns;
  const RowTotals* totals;
  float* largest;  ///< Gets the largest magnitude among the results.
};

/// A search along rows for the first vector of keys that the mask does not hide.
struct MaskScan {
  std::int64_t start;
  std::int64_t step;  ///< A vector's lanes, forwards or backwards.
  /// Where to stop. Each row moves it back to its own first visible vector.
  std::int64_t limit;
  float sum_bound;       ///< No sum of the GEMM has a larger magnitude.
  float highest_hidden;  ///< Raised to the highest score that any key before the limit could have.
};

}  // namespace tarry::cpu
