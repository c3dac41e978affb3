#pragma once

#include <span>
#include <string>
#include <string_view>

#include "graph/scalar_op.h"

// The scalar ops in CUDA C++, with the meanings that graph/scalar_op.h gives them. Nothing relies on
// behaviour that C++ leaves undefined, such as signed overflow or a shift by the whole width.

namespace tarry::cuda {

/// As in device/types.cuh.
std::string_view type_name(DType dtype);

/// Floats are written as their bits, so that no rounding or locale can change one.
std::string literal(std::uint64_t bits, DType dtype);

/// `op` of operands of dtype `from`, as a `to`. Each operand is a name or in brackets, and may be repeated.
std::string apply(ScalarOp op, DType from, DType to, std::span<const std::string> operands);

/// A binary op within one dtype.
std::string combine(ScalarOp op, DType dtype, const std::string& a, const std::string& b);

/// What a reduction by `op` starts from, and a lambda that takes one step of it.
std::string identity_text(ScalarOp op, DType dtype);
std::string combiner_text(ScalarOp op, DType dtype);

}  // namespace tarry::cuda
