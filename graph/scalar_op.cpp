#include "graph/scalar_op.h"

#include "graph/dtype_traits.h"

namespace tarry {

Scalar identity_of(ScalarOp op, DType dtype) {
  switch (op) {
    case ScalarOp::Multiply: return 1;
    case ScalarOp::And: return -1;
    case ScalarOp::Maximum: return lowest(dtype);
    case ScalarOp::Minimum: return highest(dtype);
    default: return 0;
  }
}

}  // namespace tarry
