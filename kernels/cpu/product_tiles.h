#pragma once

#include <optional>
#include <span>

#include "kernels/cpu/building_blocks.h"
#include "kernels/cpu/compiled_program.h"

namespace tarry::cpu {

/// A matrix in memory. Steps count elements.
struct Matrix {
  std::byte* data;
  std::int64_t row_step;
  std::int64_t column_step;
};

/// A product's generated functions.
struct ProductCode : CompiledProgram {
  explicit ProductCode(const Program& program);

  const int element_bytes;
  Entry* const left;
  Entry* const right;
  const Multipliers& multipliers;
  /// Whether each operand's nest runs along the depth, and so writes its tile that way.
  const bool left_along_depth;
  const bool right_along_depth;
  Entry* const turn;
};

/// One thread's way to the operands and the epilogue of a product, for one point of its batch.
class ProductTiles {
 public:
  /// Keeps the rows of a tile out of each other's cache sets.
  static constexpr std::int64_t kPadding = 16;

  ProductTiles(const ProductCode& code, const Launch& launch, std::int64_t* words, std::int64_t batch);

  /// The operand as [rows][depth], or as [depth][columns], if it is simply a matrix in memory.
  std::optional<Matrix> plain_left() const;
  std::optional<Matrix> plain_right() const;

  /// Computes a tile into `memory`, which has room for the padding on each side.
  Matrix pack_left(Span rows, Span depth, std::byte* memory) const;
  /// Computes a panel as the multipliers want it. `spare` has as much room, and the padding.
  void pack_panel(Span depth, Span columns, std::byte* panel, std::byte* spare) const;
  void finish(Span rows, Span columns, const Matrix& result) const;

 private:
  std::optional<Matrix> plain(ValueId operand, AxisList rows, AxisList columns) const;
  void run(Entry* nest, const Matrix& tile, AxisList row_axes, Span rows, AxisList column_axes,
           Span columns) const;

  const ProductCode& code_;
  const Product& product_;
  const Launch& launch_;
  std::int64_t* words_;
};

}  // namespace tarry::cpu
