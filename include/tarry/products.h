#pragma once

#include <string_view>

#include "tarry/list.h"
#include "tarry/tensor.h"

// Sums of products. They accumulate in at least 32 bits, and never store a converted or broadcast operand.

namespace tarry {

/// Multiplies the last two axes, and broadcasts the others. A vector is a row on the left, and else a column.
TARRY_API Tensor matmul(const Tensor& a, const Tensor& b, CallSite site = CallSite());
/// Sums over the last `count` axes of `a` and the first `count` of `b`.
TARRY_API Tensor tensordot(const Tensor& a, const Tensor& b, int count = 2, CallSite site = CallSite());
TARRY_API Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& a_axes, const Shape& b_axes,
                           CallSite site = CallSite());
/// So that `{0}` is a list of axes, and not a count.
inline Tensor tensordot(const Tensor& a, const Tensor& b, std::initializer_list<std::int64_t> a_axes,
                        std::initializer_list<std::int64_t> b_axes, CallSite site = CallSite()) {
  return tensordot(a, b, Shape(a_axes), Shape(b_axes), site);
}
TARRY_API Tensor vecdot(const Tensor& a, const Tensor& b, int axis = -1, CallSite site = CallSite());
TARRY_API Tensor outer(const Tensor& a, const Tensor& b, CallSite site = CallSite());
/// The sum of diagonal `offset` of the last two axes.
TARRY_API Tensor trace(const Tensor& x, std::int64_t offset = 0, CallSite site = CallSite());
/// As NumPy's, with "..." and with or without "->". Operands are contracted from left to right.
TARRY_API Tensor einsum(std::string_view equation, List<Tensor> operands, CallSite site = CallSite());

}  // namespace tarry
