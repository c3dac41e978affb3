#pragma once

#include "graph/scalar_op.h"
#include "tarry/tensor.h"

// Comparing with a plain number, which need not be one that the tensor's dtype can hold. For use inside a
// `Call`.

namespace tarry {

/// `op` is Equal, NotEqual, Less or LessEqual.
Tensor compare(ScalarOp op, const Operand& a, const Operand& b);

/// The Maximum or the Minimum of the two. An integer that can never win may be out of range, as 4095 is in
/// `minimum(bytes, 4095)`.
Tensor extremum(ScalarOp op, const Operand& a, const Operand& b);

}  // namespace tarry
