#pragma once

#include "graph/dtype_traits.h"
#include "graph/scalar_op.h"

namespace tarry {

/// The dtype of the number that a map carries, beside tensors of `dtype`. Arithmetic on 16-bit floats is done
/// in float32, so the number stays a float32 and only the result is rounded: 0.01 * 65536 is 655.5, not
/// infinity.
constexpr DType immediate_dtype(ScalarOp op, DType dtype) {
  return is_16_bit_float(dtype) && op != ScalarOp::Where && !is_comparison(op) ? DType::Float32 : dtype;
}

}  // namespace tarry
