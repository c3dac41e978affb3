#pragma once

#include <map>
#include <string>
#include <vector>

#include "kernels/cuda/emit/expression_printer.h"
#include "kernels/cuda/emit/source_text.h"

namespace tarry::cuda {

/// Writes parts of a program as lambdas that compute one point each, for kernels that bring their own loops.
class PointWriter {
 public:
  using Axes = std::vector<AxisId>;
  /// A variable that counts the points of some axes, the last one fastest.
  struct Position {
    std::string name;
    Axes axes;
  };

  PointWriter(const Program& program, SourceText& out, std::string prefix = "")
      : program_(program), out_(out), printer_(program, std::move(prefix)) {}

  const ExpressionPrinter& printer() const { return printer_; }
  /// The product of the axes' extents, as an expression.
  std::string count(const Axes& axes) const;
  /// Defines the axes' counters by peeling them off the variable, which is then spent.
  void counters(const Position& position);
  /// From now on the value is this expression, and its inputs are not needed for it.
  void supply(ValueId id, std::string expression) { supplied_[id] = std::move(expression); }

  /// Opens a lambda, and computes `wanted` in it. The caller closes it.
  void open(std::string_view name, std::string_view parameters, const std::vector<Position>& positions,
            const std::vector<ValueId>& wanted);
  /// A whole lambda that returns one value.
  void function(std::string_view name, std::string_view parameters, const std::vector<Position>& positions,
                ValueId result);

  // A GEMM's parts, for device/gemm.cuh. The batch's counters must be defined.

  /// Defines `name` as the operand whose lines are the rows, or the columns.
  void left_operand(std::string_view name, std::string_view side, std::string_view first);
  void right_operand(std::string_view name, std::string_view side, std::string_view first);
  /// Defines `finish(row, column, product)`, which runs the epilogue and its stores.
  void epilogue();

 private:
  void operand(std::string_view name, std::string_view side, std::string_view first, ValueId value,
               const Axes& lines, const Block& nest);

  const Program& program_;
  SourceText& out_;
  ExpressionPrinter printer_;
  std::map<ValueId, std::string> supplied_;
};

}  // namespace tarry::cuda
