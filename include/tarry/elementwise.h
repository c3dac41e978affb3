#pragma once

#include <optional>

#include "tarry/tensor.h"

// Ops on single elements, with the array API's names, broadcasting, promotion and special cases. Those that
// need floats take integers and bools as float32. The C++, Python and C interfaces are made from these
// tables.

// clang-format off
/// `Tensor name(x)`.
#define TARRY_UNARY_OPS(X) \
  X(abs) X(acos) X(acosh) X(asin) X(asinh) X(atan) \
  X(atanh) X(bitwise_invert) X(cbrt) X(ceil) X(conj) X(cos) \
  X(cosh) X(erf) X(exp) X(exp10) X(exp2) X(expm1) \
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

/// The operators that have an assigning form too, and their ops.
#define TARRY_ARITHMETIC_OPERATORS(X) \
  X(+, add) X(-, subtract) X(*, multiply) X(/, divide) X(%, remainder) X(&, bitwise_and) X(|, bitwise_or) \
  X(^, bitwise_xor) X(<<, bitwise_left_shift) X(>>, bitwise_right_shift)

#define TARRY_COMPARISON_OPERATORS(X) \
  X(==, equal) X(!=, not_equal) X(<, less) X(<=, less_equal) X(>, greater) X(>=, greater_equal)
// clang-format on

namespace tarry {

#define TARRY_DECLARE(name) TARRY_API Tensor name(const Tensor& x, CallSite site = CallSite());
TARRY_UNARY_OPS(TARRY_DECLARE)
#undef TARRY_DECLARE

#define TARRY_DECLARE(name) \
  TARRY_API Tensor name(const Operand& a, const Operand& b, CallSite site = CallSite());
TARRY_BINARY_OPS(TARRY_DECLARE)
#undef TARRY_DECLARE

/// `a` where `condition`, which is bool, holds, and else `b`.
TARRY_API Tensor where(const Tensor& condition, const Operand& a, const Operand& b,
                       CallSite site = CallSite());
/// `a * b + c`, rounded once.
TARRY_API Tensor fma(const Operand& a, const Operand& b, const Operand& c, CallSite site = CallSite());
/// The result has the dtype of `x`, unless a bound is of a wider kind. NaN in any of the three is passed on.
TARRY_API Tensor clip(const Tensor& x, const std::optional<Operand>& min,
                      const std::optional<Operand>& max = {}, CallSite site = CallSite());

/// Whether `abs(a - b) <= atol + rtol * abs(b)`.
TARRY_API Tensor isclose(const Operand& a, const Operand& b, double rtol = 1e-5, double atol = 1e-8,
                         bool equal_nan = false, CallSite site = CallSite());
/// Whether `isclose` holds everywhere. Computes its operands.
TARRY_API bool allclose(const Operand& a, const Operand& b, double rtol = 1e-5, double atol = 1e-8,
                        bool equal_nan = false, CallSite site = CallSite());

#define TARRY_DEFINE(symbol, name) \
  inline Tensor operator symbol(const Operand& a, const Operand& b) { return name(a, b, a.site()); }
TARRY_ARITHMETIC_OPERATORS(TARRY_DEFINE)
TARRY_COMPARISON_OPERATORS(TARRY_DEFINE)
#undef TARRY_DEFINE

// These rebind `x` as `Tensor::assign` does, so its shape and dtype stay.
#define TARRY_DEFINE(symbol, name)                                   \
  inline Tensor& operator symbol##=(Tensor & x, const Operand & b) { \
    return x.assign(name(x, b, b.site()), b.site().named(#name));    \
  }
TARRY_ARITHMETIC_OPERATORS(TARRY_DEFINE)
#undef TARRY_DEFINE

TARRY_API Tensor operator-(const Operand& x);
TARRY_API Tensor operator~(const Operand& x);
TARRY_API Tensor operator!(const Operand& x);

}  // namespace tarry
