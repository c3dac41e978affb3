#pragma once

#include <span>
#include <string>
#include <string_view>

#include "graph/scalar_op.h"

// The scalar ops in CUDA C++, with the meanings that graph/scalar_op.h gives them. Nothing here is left to
// C++'s undefined cases or to a GPU's own habits.

namespace tarry::cuda {

/// The 16-bit floats are their bits.
std::string_view type_name(DType dtype);

/// Floats travel as bits too, so that no printing or locale can change one.
std::string literal(std::uint64_t bits, DType dtype);

/// `op` of operands of dtype `from`, as a `to`. Each operand is a name or in brackets, and may be repeated.
std::string apply(ScalarOp op, DType from, DType to, std::span<const std::string> operands);

/// A binary op within one dtype.
std::string combine(ScalarOp op, DType dtype, const std::string& a, const std::string& b);

/// What a reduction by `op` starts from, and a lambda that takes one step of it.
std::string identity_text(ScalarOp op, DType dtype);
std::string combiner_text(ScalarOp op, DType dtype);

}  // namespace tarry::cuda
