#pragma once

#include <array>

// The forms of the approximations in coefficients.h.

namespace tarry::cpu {

/// Coefficients, the constant term first.
template <int kTerms, class Number = float>
using Polynomial = std::array<Number, kTerms>;

/// A constant as a sum of floats, the largest first, so that it has more than one float's digits.
template <int kParts>
using SplitConstant = std::array<float, kParts>;

/// What turns the natural logarithm into that of another base.
struct LogBase {
  SplitConstant<2> of_e;
  SplitConstant<2> of_2;
};

/// erfc(x) is fitted in `t = kErfcPole / (x + kErfcPole)`, up to a limit where it is 0 in float32.
inline constexpr double kErfcPole = 3;
inline constexpr double kErfcLimit = 10.2;

/// A number for each of 8 pieces. It fits one AVX2 register, so a look-up is a single permutation.
using Table = std::array<float, 8>;

/// The arguments of an odd function that levels off, from 0 to `limit`, cut into pieces. The piece for `x` is
/// three bits of the float `scale * x + offset`, from bit `shift` up. So pieces are narrow near 0, where the
/// function bends, and twice as wide in each further binade.
struct Pieces {
  float limit;
  float scale;
  float offset;
  int shift;
  /// Points at which the function is all but a float. That of the first piece is 0.
  Table centres;
  /// The function at those points.
  Table values;
};

}  // namespace tarry::cpu
