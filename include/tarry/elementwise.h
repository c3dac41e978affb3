#pragma once

#include <optional>

#include "tarry/op_tables.h"
#include "tarry/tensor.h"

// Ops on single elements, with the array API's names, broadcasting, promotion and special cases. Those that
// need floats take integers and bools as float32.

// clang-format off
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
