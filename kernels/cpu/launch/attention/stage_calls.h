#pragma once

#include <bit>

#include "kernels/cpu/launch/compiled_program.h"

namespace tarry::cpu {

/// One thread's way to call the functions that were generated from a stage of attention.
class StageCalls {
 public:
  /// The memory that it needs for its words.
  static std::int64_t bytes_for(const Stage& stage);

  StageCalls(const Stage& stage, const Launch& launch, std::byte* memory);

  /// Covers some rows, which count through the whole batch. Before each call, `argument(row)` gives the
  /// struct for the rows from that one on.
  void on_rows(Entry* function, Span rows, const auto& argument) const {
    const AxisId last = stage_.row_axes.back();
    const std::int64_t length = extent(last);
    while (rows.from < rows.to) {
      select(stage_.row_axes, rows.from);
      const std::int64_t count = std::min(rows.size(), length - words_[at_.from(last)]);
      words_[at_.to(last)] = words_[at_.from(last)] + count;
      run(function, argument(rows.from));
      rows.from += count;
    }
  }

  /// Covers one matrix of a GEMM's batch.
  void on_matrix(Entry* function, std::int64_t batch, void* argument) const;
  /// A matrix's number among those that differ along these axes.
  std::int64_t matrix_along(AxisSet axes, std::int64_t batch) const;

 private:
  std::int64_t extent(AxisId axis) const {
    return stage_.program.integer(stage_.program.axes[axis].extent, words_);
  }
  /// Narrows the box to one point of some axes.
  void select(AxisList axes, std::int64_t point) const;
  void run(Entry* function, const void* argument) const {
    words_[at_.tile()] = std::bit_cast<std::int64_t>(argument);
    function(words_);
  }

  const Stage& stage_;
  Words at_;
  std::int64_t* words_;
};

}  // namespace tarry::cpu
