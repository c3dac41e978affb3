#pragma once

#include <functional>

#include "graph/dtype_traits.h"
#include "ops/gradients/tape.h"
#include "ops/primitives.h"
#include "tarry/creation.h"
#include "tarry/elementwise.h"
#include "tarry/reductions.h"
#include "tarry/shaping.h"

// What composites are written with. All of it is for use inside a `Call`.

namespace tarry {

inline constexpr double kInfinity = __builtin_inf();

/// The dtype of a result that must be a float.
constexpr DType floating(DType dtype) { return is_float(dtype) ? dtype : DType::Float32; }
/// The dtype that such a result is computed in.
constexpr DType working(DType dtype) { return dtype == DType::Float64 ? dtype : DType::Float32; }
inline Tensor widen(const Tensor& x) { return primitive::cast(x, working(x.dtype())); }
/// Rounds what was computed from `widen(x)`.
inline Tensor narrow(const Tensor& result, const Tensor& x) {
  return primitive::cast(result, floating(x.dtype()));
}

/// The dtype that two operands promote to.
DType common_dtype(const Operand& a, const Operand& b);
/// An operand as a tensor of `dtype`. A number goes to `device`.
Tensor to_tensor(const Operand& operand, DType dtype, Device device);

inline constexpr std::int64_t kNewDim = -1;
/// A view whose dimension `i` is dimension `dims[i]` of `x`, or new and of size 1. Those left out have
/// size 1.
Tensor arrange(const Tensor& x, const Shape& dims);
Tensor drop_dims(const Tensor& x, DimSet dims);
/// `x` with `before` and `after` dimensions of size 1 around its own.
Tensor add_dims(const Tensor& x, int before, int after);
/// `count` steps from `start` along `dim`, all in range.
Tensor range_of(const Tensor& x, int dim, std::int64_t start, std::int64_t count, std::int64_t step = 1);
/// Dimension `dim` as two, of sizes `outer` and `inner`.
Tensor split_dim(const Tensor& x, int dim, std::int64_t outer, std::int64_t inner);

/// Each element's index along `dim`, in a shape that broadcasts to that of `x`.
Tensor positions(const Tensor& x, int dim);
inline DimSet last_dims(const Tensor& x, int count) {
  return DimSet::below(x.ndim()) - DimSet::below(x.ndim() - count);
}
std::int64_t count_over(const Shape& shape, DimSet dims);
/// The mean over `dims`, which stay, in the working dtype.
Tensor mean_over(const Tensor& x, DimSet dims);

/// Integer division, where nothing is negative.
inline Tensor quotient(const Operand& a, const Operand& b) {
  return primitive::map(ScalarOp::Divide, DType::Int64, {&a, &b});
}

/// Int64 numbers that `fill` works out now. For a table that would take more ops than it has entries.
Tensor index_table(const Shape& shape, Device device, const std::function<void(std::int64_t*)>& fill);

/// The row-major places where a bool tensor is true. Reads back.
Tensor true_places(const Tensor& mask);

/// Makes negative indices an error, for class and token ids. Cast to unsigned, they are out of range.
inline Tensor from_start_only(const Tensor& indices) {
  return is_signed(indices.dtype()) ? primitive::cast(indices, DType::UInt64) : indices;
}
/// The shape that `take` gives.
Shape shape_of_take(const Shape& source, const Shape& indices, int dim);
/// The inverse of `take`: combines `values`, which broadcast to its shape, into `base`.
Tensor put(ScalarOp combine, const Tensor& base, const Tensor& indices, const Tensor& values, int dim);

/// `matmul`, before it rounds the sums to `dtype`.
Tensor wide_matmul(const Tensor& a, const Tensor& b, DType dtype);

/// Binds `x` to its new version, or throws what reading that would. Where gradients are off, a leaf stays
/// one.
Tensor& rebind(Tensor& x, Tensor version);

}  // namespace tarry
