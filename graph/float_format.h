#pragma once

#include <cstdint>

#include "tarry/dtype.h"

namespace tarry {

/// The layout of a float dtype: a sign, a biased exponent and a fraction. A **code** is an element's bits
/// without the sign. Codes rise with the magnitude.
struct FloatFormat {
  constexpr explicit FloatFormat(DType dtype)
      : specials(traits_of(dtype).specials),
        fraction(traits_of(dtype).digits - 1),
        sign(is_exponent_only() ? 0 : std::uint64_t{1} << (traits_of(dtype).bits - 1)),
        mask(is_exponent_only() ? (std::uint64_t{1} << traits_of(dtype).bits) - 1 : sign - 1) {
    switch (specials) {
      case FloatSpecials::Ieee:
        overflow = mask >> fraction << fraction;
        nan = overflow | std::uint64_t{1} << (fraction - 1);
        break;
      case FloatSpecials::NanIsAllOnes:
      case FloatSpecials::ExponentOnly: nan = overflow = mask; break;
      case FloatSpecials::NanIsMinusZero: nan = overflow = sign; break;
      case FloatSpecials::None: overflow = mask; break;
    }
    largest = specials == FloatSpecials::None ? overflow : overflow - 1;
    bias = static_cast<int>(largest >> fraction) - (traits_of(dtype).max_exponent - 1);
  }

  constexpr bool is_exponent_only() const { return specials == FloatSpecials::ExponentOnly; }
  /// Of the least normal value.
  constexpr int min_exponent() const { return is_exponent_only() ? -bias : 1 - bias; }

  FloatSpecials specials;
  int fraction;  ///< Its bits.
  int bias = 0;
  std::uint64_t sign;          ///< Its bit, or 0.
  std::uint64_t mask;          ///< The bits of a code.
  std::uint64_t largest = 0;   ///< The code of the largest finite value.
  std::uint64_t overflow = 0;  ///< What a larger one becomes: infinity, or else NaN, or else `largest`.
  std::uint64_t nan = 0;       ///< What NaN becomes: itself, or else 0.
};

}  // namespace tarry
