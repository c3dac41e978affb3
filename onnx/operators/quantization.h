#pragma once

#include <cstdint>

#include "graph/op.h"
#include "tarry/tensor.h"

// Linear quantisation, where a quant `q` stands for `(q - zero_point) * scale`. Scales and zero points
// broadcast against the tensor, and an undefined zero point is 0.

namespace tarry::onnx {

/// A scale or a zero point, shaped to broadcast against a tensor of `shape`. It is one number, or a vector
/// along `axis`. Or, if `block_size` is not 0, it has the tensor's rank and a number for each block along
/// `axis`. An undefined one stays so.
Tensor spread(const Tensor& parameter, const Shape& shape, std::int64_t axis, std::int64_t block_size = 0);

/// `astype` to a float dtype, where a value out of range, even an infinite one, becomes the nearest finite
/// one.
Tensor saturating_cast(const Tensor& x, DType dtype);

/// The nearest quants to `steps`, which is a float tensor in units of the scale. The result saturates.
/// Integers are rounded, with ties to even, before the zero point is added.
Tensor round_to_quants(const Tensor& steps, const Tensor& zero_point, DType dtype);
/// `round_to_quants(x / scale, ...)`.
Tensor quantize_linear(const Tensor& x, const Tensor& scale, const Tensor& zero_point, DType dtype);
/// In float32.
Tensor dequantize_linear(const Tensor& quants, const Tensor& scale, const Tensor& zero_point);

struct DynamicQuants {
  Tensor quants;  ///< In uint8, as the zero point is.
  Tensor scale;
  Tensor zero_point;
};
/// With the one scale and zero point that cover 0 and all of `x`.
DynamicQuants quantize_dynamically(const Tensor& x);
/// With those that cover 0 and each slice of `x` over `dims`. They keep those dimensions.
DynamicQuants quantize_dynamically(const Tensor& x, DimSet dims);

struct SymmetricQuants {
  Tensor quants;  ///< In int8, from -127 to 127.
  Tensor scale;
};
/// The same with no zero point.
SymmetricQuants quantize_symmetrically(const Tensor& x, DimSet dims);

}  // namespace tarry::onnx
