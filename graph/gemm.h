#pragma once

#include <vector>

#include "graph/loop.h"

namespace tarry {

/// A GEMM: `left` [rows, depth] times `right` [depth, columns], for each point of the batch.
/// Each of these is any number of axes, flattened with the last one fastest.
struct Gemm {
  ValueId value = kNoValue;
  ValueId left = kNoValue;
  ValueId right = kNoValue;
  std::vector<AxisId> batch{};
  std::vector<AxisId> rows{};
  std::vector<AxisId> columns{};
  std::vector<AxisId> k{};
  /// Loop nests that compute the operands. The program's body is the epilogue.
  Block left_tile{};
  Block right_tile{};

  explicit operator bool() const { return value != kNoValue; }

  friend bool operator==(const Gemm&, const Gemm&) = default;
};

}  // namespace tarry
