#pragma once

#include <array>
#include <memory>

#include "kernels/cpu/jit/entry.h"
#include "kernels/cpu/jit/instruction_set.h"
#include "kernels/cpu/jit/ir.h"
#include "kernels/cpu/jit/jit.h"

// The float GEMM microkernels. Each keeps a register tile of up to 6 rows by 4 vectors, and adds an outer
// product to it at each step of K. There is one for every smaller tile too, so no edge needs a mask.
//
//     for p in K:
//       for row, vector:  sums[row][vector] += splat(left[row_offsets[row] + k_offsets[p]]) *
//       panel[p][vector]

namespace tarry::cpu {

/// The arguments of a microkernel, which multiplies a few rows by one panel. Offsets and pitches count
/// elements.
struct MultiplyWords {
  std::int64_t k;
  const void* left;
  /// The left operand's elements are at the sums of these offsets, so windows over an image need no copy.
  const std::int64_t* row_offsets;
  const std::int64_t* k_offsets;
  const void* panel;  ///< [k][panel_width]
  /// The microkernels' columns, or fewer whole vectors if the tile has no more than that.
  std::int64_t panel_width;
  void* result;
  std::int64_t result_pitch;
  std::int64_t accumulates;  ///< Whether to add to the result.
  /// One cache line is fetched at each step of K, `prefetch_step` bytes apart.
  const void* prefetch;
  std::int64_t prefetch_step;
};

/// The arguments of a copy of some columns of a row-major matrix into a panel. The lanes past the last are 0.
struct PackWords {
  void* panel;
  std::int64_t panel_width;
  const void* from;
  std::int64_t from_pitch;
  std::int64_t k;
  std::int64_t columns;
};

/// The microkernels for one dtype, by rows and vectors.
struct Microkernels {
  static constexpr int kRows = 6;
  static constexpr int kMostVectors = 4;

  /// It writes whole vectors, so the result needs room past its last column.
  Entry* for_tile(std::int64_t rows, std::int64_t tile_columns) const {
    return tiles[rows - 1][(tile_columns - 1) / lanes];
  }

  int lanes;
  int columns;  ///< Of a panel.
  std::array<std::array<Entry*, kMostVectors>, kRows> tiles;
  Entry* pack;
};
int panel_columns(DType dtype, const InstructionSet& set);
const Microkernels& microkernels(DType dtype, const InstructionSet& set);

/// What a microkernel does with a left and a right element.
struct MicrokernelForm {
  DType dtype;        ///< Of the sums, and of the left operand in memory.
  DType panel_dtype;  ///< The right operand is cast from this.
  Reg (*add_product)(const Reg& left, const Reg& right, const Reg& sum) = nullptr;  ///< Null: a multiply-add.
  // From the panel's dtype to that of the sums, and back. Null: a cast.
  Reg (*widen)(const Reg& held) = nullptr;
  Reg (*narrow)(const Reg& right) = nullptr;
};
/// Compiles the microkernels, those for each number of rows on any idle thread.
Modules build_microkernels(const InstructionSet& set, const MicrokernelForm& form, Microkernels& all);

/// The arguments of a copy of whole registers of a panel into half the room.
struct NarrowWords {
  void* to;
  const void* from;
  std::int64_t count;
};

/// For weights that are half as wide as a tile holds them, such as 16-bit floats in a float32 GEMM. Their
/// packed copy stays narrow, which halves the traffic, and the microkernels widen it in registers.
struct HalfPanels {
  Entry* narrow;
  Microkernels microkernels;
};
Modules build_half_panels(const InstructionSet& set, const MicrokernelForm& form, HalfPanels& all);
const HalfPanels& half_panels(DType half, const InstructionSet& set);

}  // namespace tarry::cpu
