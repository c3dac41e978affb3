#pragma once

// The ops that share a signature. The C++, Python and C interfaces are all made from these tables.

// clang-format off
/// `Tensor name(x)`.
#define TARRY_UNARY_OPS(X) \
  X(abs) X(acos) X(acosh) X(asin) X(asinh) X(atan) \
  X(atanh) X(bitwise_invert) X(cbrt) X(ceil) X(conj) X(cos) \
  X(cosh) X(erf) X(erfc) X(exp) X(exp10) X(exp2) X(expm1) \
  X(floor) X(isfinite) X(isinf) X(isnan) X(log) X(log10) \
  X(log1p) X(log2) X(logical_not) X(negative) X(positive) X(real) \
  X(reciprocal) X(round) X(rsqrt) X(sign) X(signbit) X(sin) \
  X(sinh) X(sqrt) X(square) X(tan) X(tanh) X(trunc)

/// `Tensor name(a, b)`, where one of the two may be a plain number.
#define TARRY_BINARY_OPS(X) \
  X(add) X(atan2) X(bitwise_and) X(bitwise_left_shift) X(bitwise_or) X(bitwise_right_shift) \
  X(bitwise_xor) X(copysign) X(divide) X(equal) X(floor_divide) X(greater) \
  X(greater_equal) X(hypot) X(less) X(less_equal) X(logaddexp) X(logical_and) \
  X(logical_or) X(logical_xor) X(maximum) X(minimum) X(multiply) X(nextafter) \
  X(not_equal) X(pow) X(remainder) X(subtract)

/// `Tensor name(x, axes, keepdims)`.
///
/// Sums and products of integers are 64 bits wide, and their mean is float32. `argmax` and `argmin` give the
/// first extreme or NaN, counted in row-major order over the reduced axes.
#define TARRY_REDUCTIONS(X) \
  X(all) X(any) X(argmax) X(argmin) X(count_nonzero) X(logsumexp) X(max) X(mean) X(min) X(nansum) X(prod) X(sum)

/// `Tensor nn::name(x)`. `gelu` uses erf, and `gelu_tanh` the tanh approximation.
#define TARRY_ACTIVATIONS(X) \
  X(gelu) X(gelu_tanh) X(hard_swish) X(mish) X(relu) X(selu) X(sigmoid) X(silu) X(softplus)

/// `Tensor nn::name(x, window, options)`, over the last one, two or three axes.
#define TARRY_POOLS(X) X(avg_pool1d) X(avg_pool2d) X(avg_pool3d) X(max_pool1d) X(max_pool2d) X(max_pool3d)
/// `Tensor nn::name(x, size)`: pools the last one, two or three axes down to `size`.
#define TARRY_ADAPTIVE_POOLS(X) \
  X(adaptive_avg_pool1d) X(adaptive_avg_pool2d) X(adaptive_avg_pool3d) \
  X(adaptive_max_pool1d) X(adaptive_max_pool2d) X(adaptive_max_pool3d)

/// `Tensor nn::name(x, weight, bias, options)`. `x` is `[batch, in, spatial...]`, or lacks the batch, and
/// `weight` is `[out, in / groups, window...]`.
#define TARRY_CONVOLUTIONS(X) X(conv1d) X(conv2d) X(conv3d)
/// The same for their adjoints, where `weight` is `[in, out / groups, window...]`.
#define TARRY_TRANSPOSED_CONVOLUTIONS(X) X(conv_transpose1d) X(conv_transpose2d) X(conv_transpose3d)
// clang-format on
