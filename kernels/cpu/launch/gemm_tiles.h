#pragma once

#include <optional>
#include <span>

#include "kernels/cpu/launch/compiled_program.h"
#include "kernels/cpu/microkernels/bfloat16_gemm.h"
#include "kernels/cpu/microkernels/transpose.h"

namespace tarry::cpu {

/// A matrix in memory. Steps count elements.
struct Matrix {
  std::byte* data;
  std::int64_t row_step;
  std::int64_t column_step;
};

/// A product's generated functions.
struct GemmCode : CompiledProgram {
  explicit GemmCode(const Program& program);

  /// The elements that hold so many steps of the depth.
  std::int64_t held(std::int64_t steps) const { return in_pairs ? divide_up(steps, 2) : steps; }
  /// The right operand as a weight's panels hold it.
  ValueId held_right() const {
    return in_pairs || halves != nullptr ? program.values[program.gemm.right].operands[0]
                                         : program.gemm.right;
  }

  const int element_bytes;
  /// Whether each element of an operand's tile is two steps of the depth, as bfloat16.
  const bool in_pairs;
  /// Set if the right operand is 16-bit floats from memory, which a weight's panels then keep as they are.
  const HalfPanels* const halves;
  Entry* const left;
  Entry* const right;
  const Microkernels& microkernels;
  const QuickPairTiles* const quick_pairs;  ///< Set if it is in pairs.
  /// Whether each operand's nest runs along the depth, and so writes its tile that way.
  const bool left_along_k;
  const bool right_along_k;
  /// Whether the epilogue runs along the rows, and so needs its tile transposed.
  const bool body_along_rows;
  /// Whether the left operand is multiplied where it lies.
  const bool left_in_place;
  Entry* const transpose;
  Entry* const transpose_halves;
};

/// One thread's way to the operands and the epilogue of a product, for one point of its batch.
class GemmTiles {
 public:
  /// Keeps the rows of a tile out of each other's cache sets.
  static constexpr std::int64_t kPadding = 16;
  /// From row to row of a left tile in pairs.
  static std::int64_t pair_pitch(Span k) { return divide_up(k.size() + kPadding, 2); }

  GemmTiles(const GemmCode& code, const Launch& launch, std::int64_t* words, std::int64_t batch);

  // For an operand that is simply read from memory: where it starts, and how far from there some points are.
  std::byte* origin(ValueId operand) const;
  void list_offsets(ValueId operand, AxisList axes, Span span, std::int64_t* offsets) const;
  /// The right operand as [depth][columns], if it is one matrix in memory.
  std::optional<Matrix> plain_right() const;
  /// All that tells the right operand's elements from others', if it is simply read from memory.
  std::vector<std::int64_t> right_layout() const;

  /// Computes a tile into `memory`, which has room for the padding on each side.
  Matrix pack_left(Span rows, Span k, std::byte* memory) const;
  /// Computes a panel as the microkernels want it. `spare` has as much room, and the padding.
  void pack_panel(Span k, Span columns, std::byte* panel, std::byte* spare) const;
  void finish(Span rows, Span columns, const Matrix& result) const;
  Matrix transposed(const Matrix& tile, std::int64_t rows, std::int64_t columns, std::byte* memory) const;

 private:
  std::int64_t step_of(ValueId operand, AxisId axis) const;
  Matrix pack_pairs(Entry* nest, bool along_k, AxisList axes, Span lines, Span k, std::byte* memory) const;
  void run(Entry* nest, const Matrix& tile, AxisList row_axes, Span rows, AxisList column_axes,
           Span columns) const;

  const GemmCode& code_;
  const Gemm& gemm_;
  const Launch& launch_;
  std::int64_t* words_;
};

}  // namespace tarry::cpu
