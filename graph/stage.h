#pragma once

#include <vector>

#include "graph/program.h"

namespace tarry {

/// One of several programs that take turns on a few rows at a time, so that what each passes to the next is
/// never in memory whole. Attention is three: a product, a softmax and a product.
struct Stage {
  // In `arguments`, for the buffers that are passed on. They are dense, with one row after another.
  static constexpr int kFromPrevious = -1;
  static constexpr int kToNext = -2;

  Program program;
  /// Parallel axes that count the rows when flattened. A product's are its batch and then its rows.
  std::vector<AxisId> row_axes;
  /// For each of the program's arguments, which of the step's it is.
  std::vector<int> arguments{};
  /// Which of the step's arguments is the bytes in a row of what it passes on.
  int row_bytes = -1;
  int first_fault = 0;

  friend bool operator==(const Stage&, const Stage&) = default;
};

}  // namespace tarry
