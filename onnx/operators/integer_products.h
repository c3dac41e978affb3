#pragma once

#include <cstdint>
#include <functional>

#include "onnx/operators/operator.h"

// Exact products of 8-bit quants. The quickest instructions multiply uint8 by int8 and know of no zero point,
// so each operand is moved to its side's dtype, and the zero points are taken from the sums:
//
//     sum((x - zx) * (w - zw))   =   sum(x * w)  -  zx * sum(w)  -  zw * sum(x - zx)
//
// A constant weight's `sum(w)` is computed at load, and its `zw` is mostly 0.

namespace tarry::onnx {

/// Activations, whose elements stand for `values - zero_point`.
struct Quants {
  /// From int8 or uint8. The zero point has that dtype and broadcasts against them, or is undefined.
  Quants(const Tensor& quants, const Tensor& given_zero_point);

  /// `sum(x - zx)` in int32, from `sum(x)` over so many elements.
  Tensor centred(const Tensor& sums, std::int64_t count) const;

  Tensor values;      ///< uint8.
  Tensor zero_point;  ///< The same. Undefined if it is 0.
};

/// The other operand.
class IntegerWeight {
 public:
  enum class Kind : std::uint8_t { Matrix, TransposedMatrix, Filters };

  /// The weight at one of a node's inputs, which `prepare` may have made int8, and its zero point at another.
  IntegerWeight(const Invocation& node, int weight, int zero_point, Kind kind = Kind::Matrix);
  static Prepared prepare(const Invocation& node, int weight, int zero_point, Kind kind = Kind::Matrix);

  /// The sums above. `product` records `sum(x * w)`, and `centred_sums`, if it is needed, `sum(x - zx)`.
  Tensor multiply(const Quants& x, const std::function<Tensor()>& product,
                  const std::function<Tensor()>& centred_sums) const;

  Tensor values;  ///< int8. A matrix is `[..., k, columns]`.

 private:
  // These are int32, and broadcast against the product.
  Tensor sums_;
  Tensor zero_point_;  ///< Undefined if it is 0.
};

/// The node's zero point, or an undefined tensor if it has none or it is known to be 0.
Tensor zero_point_of(const Invocation& node, int input);

/// A scale or zero point for the left operand of a matmul, where a vector has a number for each row.
Tensor by_row(const Tensor& parameter, const Tensor& left);
/// The same for the right operand, where a vector has a number for each column.
Tensor by_column(const Tensor& parameter, const Tensor& right);

/// `matmul` in int32.
Tensor integer_matmul(const Quants& a, const IntegerWeight& b);
/// The convolution that the node's attributes describe, in int32. The padding stands for 0.
Tensor integer_convolution(const Invocation& node, const Quants& x, const IntegerWeight& weight);
/// `sums * scale + bias`, in the scale's dtype. The bias may be undefined.
Tensor scale_sums(const Tensor& sums, const Tensor& scale, const Tensor& bias);

}  // namespace tarry::onnx
