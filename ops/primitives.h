#pragma once

#include <initializer_list>

#include "graph/op.h"
#include "ops/selection.h"

// The primitives of graph/op.h, as the rest of `ops/` records them: inside a `Call`, with result shapes
// worked out, empty operands dealt with, and gradients noted. Ranks and axes are the caller's to check.
// Those that compute refuse storage-only dtypes, so a composite needs no check of its own.

namespace tarry::primitive {

Tensor constant(const Shape& shape, Scalar value, DType dtype, Device device);
Tensor iota(std::int64_t count, Device device);

/// Converts the operands to `dtype`, but for the condition of Where. A comparison gives bool.
Tensor map(ScalarOp scalar, DType dtype, std::initializer_list<const Operand*> operands);
/// A map of one operand, in its own dtype, to a result of `dtype`.
Tensor map(ScalarOp scalar, const Tensor& x, DType dtype);
/// Records nothing if `x` has that dtype. Otherwise it refuses storage-only dtypes, which `astype` converts.
Tensor cast(const Tensor& x, DType dtype);

Tensor view(const Tensor& x, const Selection& selection);
Tensor reshape(const Tensor& x, const Shape& shape);
/// `value` has the selection's shape, and the dtype of `base`. The selection holds no element twice.
Tensor update(const Tensor& base, const Tensor& value, const Selection& selection);
/// The same on a base that is `fill` everywhere.
Tensor surround(const Tensor& value, const Selection& selection, Scalar fill);

Tensor gather(const Tensor& source, const Tensor& indices, int dim);
/// `indices` and `values` broadcast to the shape of `base`, but for its size along `dim`.
Tensor scatter(ScalarOp combine, const Tensor& base, const Tensor& indices, const Tensor& values, int dim);

// These give `accumulator(combine, dtype)`, so that a composite can go on before it rounds.
DType accumulator(ScalarOp combine, DType dtype);
Tensor reduce(ScalarOp combine, const Tensor& x, DimSet dims, DType dtype);
Tensor scan(ScalarOp combine, const Tensor& x, int dim, DType dtype);
Tensor contract(const Tensor& a, const Tensor& b, DimSet dims, DType dtype);

/// Widens `shape` to what it and `other` broadcast to.
void broadcast_into(Shape& shape, const Shape& other);

}  // namespace tarry::primitive
