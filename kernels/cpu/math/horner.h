#pragma once

#include "kernels/cpu/jit/ir.h"

namespace tarry::cpu {

/// `a * b + c`, rounded once.
inline Reg fma(const Reg& a, const Reg& b, const Reg& c) { return intrinsic("fma", {a, b, c}); }

/// A polynomial at `x`, by Horner's rule. The constant term comes first in `coefficients`.
Reg horner(const auto& coefficients, const Reg& x) {
  Reg sum = x.like(coefficients.back());
  for (auto term = coefficients.rbegin() + 1; term != coefficients.rend(); ++term)
    sum = fma(sum, x, x.like(*term));
  return sum;
}

}  // namespace tarry::cpu
