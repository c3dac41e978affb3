#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>

#include "kernels/cpu/jit/entry.h"
#include "kernels/cpu/jit/instruction_set.h"
#include "tarry/block_format.h"

// The microkernels for a quantised right operand. Each lane of a vector is one column, and holds a 32-bit
// word of its quants, so nothing is ever summed across lanes.
//
// With a quantised left operand they use integer dot instructions, which multiply unsigned bytes by signed
// ones. The right operand's quants are therefore unsigned, and too large by a bias: 8 for Q4_0, and 128 for
// Q8_0. Each block's sum starts from the correction for that:
//
//     sum((w - bias) * x)  =  -bias * sum(x) + sum(w * x)
//
// With floats on the left, the quants become floats in registers.

namespace tarry::cpu {

/// What a set of microkernels is generated for.
struct QuantizedForm {
  BlockFormat format;  ///< Of the right operand.
  DType right_scale;
  std::optional<DType> left_scale{};  ///< None if the left operand is floats.

  friend auto operator<=>(const QuantizedForm&, const QuantizedForm&) = default;
};

/// What a microkernel needs of a block of the left operand, besides its quants.
struct BlockSummary {
  float scale;
  std::int32_t correction;  ///< `-bias * sum(x)`.
};

/// The arguments of `summarize`, for one row. Steps count elements.
struct SummarizeWords {
  std::int64_t blocks;
  const void* quants;
  std::int64_t quant_block_step;
  const void* scales;
  std::int64_t scale_block_step;
  BlockSummary* summaries;
};

/// The arguments of a microkernel, which multiplies a few rows by some panels over the whole of K.
struct QuantizedWords {
  std::int64_t blocks;
  std::int64_t panels;
  const void* left;
  std::int64_t left_row_step;
  std::int64_t left_block_step;
  const BlockSummary* summaries;  ///< [row][block]
  const void* quants;             ///< [panel][block][word][column]
  const void* scales;             ///< [panel][block][column]
  void* result;
  std::int64_t result_pitch;
};

struct QuantizedMicrokernels {
  static constexpr int kMostRows = 6;

  int rows;                               ///< The most that this instruction set has registers for.
  int columns;                            ///< Of a panel.
  Entry* summarize;                       ///< Null if the left operand is floats.
  std::array<Entry*, kMostRows> by_rows;  ///< From 1 row.
};
/// Compiled on first use, and kept.
const QuantizedMicrokernels& quantized_microkernels(QuantizedForm form, const InstructionSet& set);

}  // namespace tarry::cpu
