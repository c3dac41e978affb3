#pragma once

#include <map>
#include <span>
#include <vector>

#include "fusion/dataflow/dataflow.h"
#include "graph/plan.h"

namespace tarry::fusion {

/// Adds values to a step's program, and gives out its argument slots. Equal values get one id (value
/// numbering), which removes common subexpressions.
class ValueBuilder {
 public:
  explicit ValueBuilder(Step& step) : step_(step) {}

  const Value& operator[](ValueId id) const { return step_.program.values[id]; }

  /// Its `varies` gains that of its inputs, but for the axes that it reduces.
  ValueId add(Value value);

  ValueId size(Size size);
  ValueId constant(OpId op, DType dtype);
  ValueId literal(std::uint64_t bits, DType dtype) { return add({.dtype = dtype, .bits = bits}); }
  /// A cast to the operand's own dtype adds nothing.
  ValueId apply(ScalarOp op, DType dtype, const std::vector<ValueId>& operands);
  ValueId cast(ValueId value, DType dtype) { return apply(ScalarOp::Cast, dtype, {value}); }

  int buffer_slot(OpId op, DType dtype);
  int fault_slot(OpId op);

 private:
  Step& step_;
  std::map<Value, ValueId> ids_;
};

/// The size that a literal or a size value of a step stands for.
Size size_in(const Step& step, ValueId id, SizeTable& sizes);
/// The product of the axes' extents.
Size points_of(const Step& step, std::span<const AxisId> axes, const Dataflow& flow);

}  // namespace tarry::fusion
