#pragma once

#include <initializer_list>
#include <map>

#include "graph/plan.h"

namespace tarry::fusion {

/// Adds values to a step's program, each once, and gives out its argument slots.
class ValueBuilder {
 public:
  explicit ValueBuilder(Step& step) : step_(step) {}

  const Value& operator[](ValueId id) const { return step_.program.values[id]; }

  /// Its `varies` gains that of its inputs, but for the axes that it folds away.
  ValueId add(Value value);

  ValueId size(Size size);
  ValueId constant(OpId op, DType dtype);
  ValueId cast(ValueId value, DType dtype);
  /// With 16-bit floats widened round it, and arithmetic on bools made logic.
  ValueId apply(ScalarOp op, DType dtype, std::vector<ValueId> operands);

  int buffer_slot(OpId op, DType dtype);
  int fault_slot(OpId op);

 private:
  Step& step_;
  std::map<Value, ValueId> ids_;
};

/// The size that a literal or a size value of a step stands for.
Size size_in(const Step& step, ValueId id, SizeTable& sizes);

/// The op that means the same on `dtype`, and that the back ends know for it.
ScalarOp canonical(ScalarOp op, DType dtype);

}  // namespace tarry::fusion
