#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "graph/scalar_op.h"

namespace tarry::onnx {

/// The bits of a scalar op's result, where every device gives the same ones. So there are none for NaN, or
/// for a function such as exp, which is not rounded exactly.
std::optional<std::uint64_t> apply_exactly(ScalarOp op, std::span<const Scalar> operands, DType operand_dtype,
                                           DType result_dtype);

}  // namespace tarry::onnx
