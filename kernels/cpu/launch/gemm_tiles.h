#pragma once

#include <bit>
#include <optional>
#include <span>

#include "kernels/cpu/launch/compiled_program.h"
#include "kernels/cpu/loops/gemm_access.h"
#include "kernels/cpu/microkernels/bfloat16_gemm.h"
#include "kernels/cpu/microkernels/tile_format.h"
#include "kernels/cpu/microkernels/transpose.h"

// The prologue and epilogue of a GEMM. A program is compiled to up to three functions: `left` and `right`
// compute a tile of an operand, and `body` consumes a tile of sums. This calls them, and transposes where
// their loops run across the layout that a microkernel needs. The microkernels themselves are shared by all
// programs.
//
//     relu(exp(x) @ w.mT + b)   ->   left: exp(x)     right: w, transposed     body: relu(sums + b)

namespace tarry::cpu {

/// A matrix in memory. Steps count elements.
struct Matrix {
  std::byte* data;
  std::int64_t row_step;
  std::int64_t column_step;
};

const Microkernels& microkernels_for(const Program& program, const InstructionSet& set);

/// A GEMM's generated functions, and the microkernels for its operands' encodings.
struct GemmCode : CompiledProgram, GemmAccess {
  explicit GemmCode(const Program& program);

  /// The elements of a tile that hold so many steps of K.
  std::int64_t packed_steps(std::int64_t steps) const { return divide_up(steps, group); }
  /// Where an operand that is read in place starts, and how far it moves along an axis, in elements.
  std::int64_t start_of(Location location, const std::int64_t* arguments) const {
    return program.integer(program.values[location.offset].operands[0], arguments);
  }
  std::int64_t step_of(Location location, AxisId axis, const std::int64_t* arguments) const {
    const ValueId factor = program.factor(location.offset, axis);
    return factor == kNoValue ? 0 : program.integer(factor, arguments);
  }

  const int element_bytes;
  const TileFormat format;
  const int group;  ///< The steps of K in each element of an operand's tile.
  /// Set if the right operand is half as wide in memory as in a tile. A weight's panels then keep it so.
  const HalfPanels* const halves;
  Entry* const left;
  Entry* const right;
  const Microkernels& microkernels;
  const PairDots* const pair_dots;  ///< Set for pairs of bfloat16.
  Entry* const transpose;
  Entry* const transpose_steps;  ///< For the parts of a group.
};

/// One thread's way to the operands and the epilogue of a GEMM, for one point of its batch.
class GemmTiles {
 public:
  /// Keeps the rows of a tile out of each other's cache sets.
  static constexpr std::int64_t kPadding = 16;

  GemmTiles(const GemmCode& code, const Launch& launch, std::int64_t* words, std::int64_t batch);

  /// From line to line of a tile in groups.
  std::int64_t group_pitch(Span k) const { return code_.packed_steps(k.size()) + kPadding; }
  bool reads_left_in_place() const { return code_.left_in_place || has_left_in_groups(); }

  // For an operand that is read in place: its address, and the offset from there of each point in a span. The
  // offsets, and a span of K, count a tile's elements.
  std::byte* origin(Location operand) const;
  void list_offsets(Location operand, AxisList axes, Span span, std::int64_t* offsets) const;
  std::byte* buffer(std::int32_t slot) const { return std::bit_cast<std::byte*>(words_[slot]); }
  /// The right operand as [k][columns], if it is one matrix in memory.
  std::optional<Matrix> plain_right() const;
  /// The key of the right operand's packed copy: its address, extents and strides. Empty unless it is
  /// in place.
  std::vector<std::int64_t> right_layout() const;

  /// Computes a tile into `memory`, which has room for the padding on each side.
  Matrix pack_left(Span rows, Span k, std::byte* memory) const;
  /// Computes a panel as the microkernels want it. `spare` has as much room, and the padding.
  void pack_panel(Span k, Span columns, std::int64_t width, std::byte* panel, std::byte* spare) const;
  /// Runs the epilogue on a block of sums. `spare` has room to transpose it, if `body_along_rows`.
  void finish(Span rows, Span columns, Matrix sums, std::byte* spare) const;

 private:
  std::int64_t step_of(Location operand, AxisId axis) const { return code_.step_of(operand, axis, words_); }
  bool has_left_in_groups() const;
  Matrix pack_groups(Entry* nest, bool along_k, AxisList axes, Span lines, Span k, std::byte* memory) const;
  void run(Entry* nest, const Matrix& tile, AxisList row_axes, Span rows, AxisList column_axes,
           Span columns) const;

  const GemmCode& code_;
  const Gemm& gemm_;
  const Launch& launch_;
  std::int64_t* words_;
};

}  // namespace tarry::cpu
