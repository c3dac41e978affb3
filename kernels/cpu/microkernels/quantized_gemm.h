#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>

#include "kernels/cpu/jit/entry.h"
#include "kernels/cpu/jit/instruction_set.h"
#include "tarry/dtype.h"

// The generated functions that multiply blocks of quants with integer dot instructions.
//
// Those take four unsigned bytes from each lane of one register, and four signed ones. So a lane holds a
// column of the right operand, with its quants raised to be unsigned, and four quants of the left are spread
// over all lanes. The sum of a block starts below zero by what the raising adds.

namespace tarry::cpu {

struct QuantizedFormat {
  bool nibbles;  ///< Of the right operand.
  /// With none, the left operand is floats, and the quants are widened in registers.
  std::optional<DType> left_scale;
  DType right_scale;

  /// The 32-bit words in a block of the right operand.
  int words() const { return nibbles ? 4 : 8; }
  friend auto operator<=>(const QuantizedFormat&, const QuantizedFormat&) = default;
};

/// What a tile needs of a block of the left operand, besides its quants.
struct BlockNote {
  float scale;
  std::int32_t first_sum;
};

/// Steps count elements.
struct NoteWords {
  std::int64_t blocks;
  const void* quants;
  std::int64_t code_block_step;
  const void* scales;
  std::int64_t scale_block_step;
  BlockNote* notes;
};

/// The words of a product of a few rows by some panels of columns.
struct QuantizedTileWords {
  std::int64_t blocks;
  std::int64_t panels;
  const void* left;
  std::int64_t left_row_step;
  std::int64_t left_block_step;
  const BlockNote* notes;  ///< [row][block]
  const void* quants;      ///< [panel][block][word][column]
  const void* scales;      ///< [panel][block][column]
  void* result;
  std::int64_t result_pitch;
};

struct QuantizedTiles {
  static constexpr int kMostRows = 6;

  int rows;
  int columns;                          ///< Of a panel.
  Entry* note;                          ///< For one row of quants.
  std::array<Entry*, kMostRows> tiles;  ///< By their rows, from 1.
};
/// Compiled on first use, and kept.
const QuantizedTiles& quantized_tiles(QuantizedFormat format, const InstructionSet& set);

}  // namespace tarry::cpu
