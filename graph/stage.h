#pragma once

#include <optional>
#include <vector>

#include "graph/program.h"

namespace tarry {

/// The values of a row program that stores `exp(score - shift)`, times or over something that is the same for
/// the whole row. That factor can wait until after the next GEMM. Flash attention then needs only one pass
/// over the keys, which rescales what it has summed whenever the maximum rises.
struct OnlineSoftmax {
  ValueId score;
  ValueId running_max;  ///< The reduction `max(score)`.
  ValueId shift;        ///< `running_max`, or the greater of that and a constant.
  ValueId exp;          ///< `exp(score - shift)`.
  ValueId total;        ///< The reduction `sum(exp)`.

  friend bool operator==(const OnlineSoftmax&, const OnlineSoftmax&) = default;
};

/// One program of a tile-fused step. The stages run in turn on a few rows at a time, so what each passes to
/// the next is never in memory whole. Attention has three: a GEMM, a softmax and a GEMM.
struct Stage {
  // In `arguments`, for the buffers that are passed on. They are dense, with one row after another.
  static constexpr int kFromPrevious = -1;
  static constexpr int kToNext = -2;

  Program program;
  /// Parallel axes that count the rows when flattened. A GEMM's are its batch and then its rows.
  std::vector<AxisId> row_axes;
  /// For each of the program's arguments, which of the step's it is.
  std::vector<int> arguments{};
  /// Which of the step's arguments is the bytes in a row of what it passes on.
  int row_bytes = -1;
  /// Where the program's faults start among the step's.
  int first_fault = 0;

  /// Set only in the GEMM before a tile-fused softmax, if its epilogue may hide keys: the axes along which
  /// the mask varies. That is all that the epilogue combines with the sums, as `m` is in `gemm * c + m`.
  AxisSet mask_axes{};

  // Set only in the middle stage of attention: a `StepKind::Attention`, or a `TileFused` step of a GEMM, a
  // softmax and a GEMM.

  /// The program's only axis besides the rows. Every reduction is over it.
  AxisId key_axis = kNoAxis;
  /// Without it, each reduction takes a pass over the keys, and the second GEMM takes one more.
  std::optional<OnlineSoftmax> online_softmax{};

  /// Whether a value is a load of what the stage before passes on.
  bool is_passed_in(ValueId id) const {
    const Value& value = program.values[id];
    return value.kind == ValueKind::Load && arguments[value.slot] == kFromPrevious;
  }

  friend bool operator==(const Stage&, const Stage&) = default;
};

}  // namespace tarry
