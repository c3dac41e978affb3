#pragma once

#include <cstdint>
#include <functional>

#include "onnx/operators/operator.h"

// Exact products of 8-bit quants. Only floats have microkernels, and float32 holds every integer up to 2^24.
// So a sum is cut into parts that cannot pass that, and the parts are added as int32.

namespace tarry::onnx {

/// An operand of int8 or uint8, whose elements stand for `values - zero_point`.
struct Quants {
  /// The zero point broadcasts against the values, and is 0 if it is undefined.
  Quants(Tensor values, Tensor zero_point);

  /// A bound on the magnitude of what an element stands for.
  std::int64_t largest() const;
  /// What the elements stand for, as floats.
  Tensor centred(DType dtype) const;

  Tensor values;
  Tensor zero_point;
};

/// The node's zero point, or an undefined tensor if it has none or it is known to be 0.
Tensor zero_point_of(const Invocation& node, int input);

/// Adds up `count` terms from `first` on, in floats of `dtype`.
using PartialSum = std::function<Tensor(std::int64_t first, std::int64_t count, DType dtype)>;
/// The int32 sum of `count` terms, each an integer of a magnitude up to `largest_term`. A convolution's term
/// is one input channel's whole window.
Tensor sum_exactly(std::int64_t count, std::int64_t largest_term, const PartialSum& partial_sum);

/// A scale or zero point for the left operand of a matmul, where a vector has a number for each row.
Tensor by_row(const Tensor& parameter, const Tensor& left);
/// The same for the right operand, where a vector has a number for each column.
Tensor by_column(const Tensor& parameter, const Tensor& right);

/// `matmul` in int32. `b` must be the node's weight, if `measure_weight` prepared the node.
Tensor integer_matmul(const Invocation& node, const Quants& a, const Quants& b);
/// `sums * scale + bias`, in the scale's dtype. The bias may be undefined.
Tensor scale_sums(const Tensor& sums, const Tensor& scale, const Tensor& bias);
/// A `prepare` that bounds the sums by the weight's own values, which mostly shows that one part is enough.
Prepared measure_weight(const Invocation& node, int weight, int zero_point, bool is_transposed = false);
/// The same for a weight that is a matrix with a column for each sum.
Prepared measure_columns(const Quants& b);
/// Whether what they found shows that float32 holds a whole sum.
bool one_part_is_exact(const Invocation& node, const Quants& x, const Quants& weight);

}  // namespace tarry::onnx
