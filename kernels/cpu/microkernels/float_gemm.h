#pragma once

#include <array>
#include <memory>

#include "kernels/cpu/jit/entry.h"
#include "kernels/cpu/jit/instruction_set.h"
#include "kernels/cpu/jit/ir.h"
#include "kernels/cpu/jit/jit.h"

namespace tarry::cpu {

/// The words of a product of a few rows by one panel of columns. Offsets and pitches count elements.
struct MultiplyWords {
  std::int64_t k;
  const void* left;
  /// The left operand's elements are at the sums of these offsets, so windows over an image need no copy.
  const std::int64_t* row_offsets;
  const std::int64_t* k_offsets;
  const void* panel;  ///< [depth][the microkernels' columns]
  void* result;
  std::int64_t result_pitch;
  std::int64_t accumulates;  ///< Whether to add to the result.
  /// One cache line is fetched at each step of the depth, `prefetch_step` bytes apart.
  const void* prefetch;
  std::int64_t prefetch_step;
};

/// The register tiles for one dtype.
struct Microkernels {
  static constexpr int kRows = 6;
  static constexpr int kMostVectors = 4;

  /// It writes whole vectors.
  Entry* for_tile(std::int64_t rows, std::int64_t tile_columns) const {
    return tiles[rows - 1][(tile_columns - 1) / lanes];
  }

  int lanes;
  int columns;  ///< Of a panel.
  std::array<std::array<Entry*, kMostVectors>, kRows> tiles;
};
const Microkernels& microkernels(DType dtype, const InstructionSet& set);

/// What a tile does with a left and a right element.
struct TileForm {
  DType dtype;        ///< Of the sums, and of the left operand in memory.
  DType panel_dtype;  ///< The right operand is cast from this.
  Reg (*add_product)(const Reg& left, const Reg& right, const Reg& sum) = nullptr;  ///< Null: a multiply-add.
};
/// Adds the tiles to a module, and compiles it.
std::shared_ptr<const Code> build_microkernels(Ir& ir, const TileForm& form, Microkernels& all);

/// The words of a cast of whole registers of float32 to a 16-bit float.
struct NarrowWords {
  void* to;
  const void* from;
  std::int64_t count;
};

/// For float32 products whose panels are 16-bit floats. Its tiles widen those in registers.
struct HalfPanels {
  Entry* narrow;
  Microkernels microkernels;
};
const HalfPanels& half_panels(DType half, const InstructionSet& set);

}  // namespace tarry::cpu
