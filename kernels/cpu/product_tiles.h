#pragma once

#include <optional>
#include <span>

#include "kernels/cpu/building_blocks.h"
#include "kernels/cpu/compiled_program.h"

namespace tarry::cpu {

/// A run of one side of a product, with its axes flattened.
struct Span {
  std::int64_t from;
  std::int64_t to;
  std::int64_t size() const { return to - from; }
};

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
  ProductTiles(const ProductCode& code, const Launch& launch, std::int64_t* words, std::int64_t batch);

  /// The operand as [rows][depth], or as [depth][columns], if it is simply a matrix in memory.
  std::optional<Matrix> plain_left() const;
  std::optional<Matrix> plain_right() const;

  /// Computes a tile into `memory`, which has room for 16 more elements on each side.
  Matrix pack_left(Span rows, Span depth, std::byte* memory) const;
  /// Computes a panel as the multipliers want it. `spare` has as much room, and 16 steps more.
  void pack_panel(Span depth, Span columns, std::byte* panel, std::byte* spare) const;
  void finish(Span rows, Span columns, const Matrix& result) const;

 private:
  using Axes = std::span<const AxisId>;

  std::optional<Matrix> plain(ValueId operand, Axes rows, Axes columns) const;
  void run(Entry* nest, const Matrix& tile, Axes row_axes, Span rows, Axes column_axes, Span columns) const;
  void for_each_box(Axes axes, Span span, const auto& visit) const;

  const ProductCode& code_;
  const Product& product_;
  const Launch& launch_;
  std::int64_t* words_;
};

/// The size of one side of a product.
std::int64_t side_of(const CompiledProgram& compiled, std::span<const AxisId> axes, const Launch& launch);

}  // namespace tarry::cpu
