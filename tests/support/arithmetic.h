#pragma once

#include <cstdint>
#include <span>

#include "graph/scalar_op.h"

namespace tarry::testing {

/// Whether back ends only approximate the op on floats.
bool is_approximate(ScalarOp op);

/// `op` of elements of dtype `from`, as the bits of an element of `to`. An approximate op is computed in a
/// wider type and then rounded. `Where` is not among the ops.
std::uint64_t compute(ScalarOp op, std::span<const std::uint64_t> operands, DType from, DType to);

/// An approximate op, with more precision than `dtype` has.
long double compute_wide(ScalarOp op, double a, double b, DType dtype);

}  // namespace tarry::testing
