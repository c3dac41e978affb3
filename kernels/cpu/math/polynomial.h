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

/// An odd function that levels off, such as tanh, as 16 polynomials for the arguments from 0 to `limit`. The
/// piece for `x` is four bits of the float `scale * x + 1`: the last two of its exponent and the first two of
/// its fraction. So pieces are narrow near 0, where the function bends.
struct PiecewisePolynomial {
  static constexpr int kPieces = 16;
  static constexpr int kTerms = 6;
  static constexpr int kIndexShift = 21;
  using Table = std::array<float, kPieces>;

  float limit;
  float scale;
  /// Set if the slope at 0 is a little over 1, where a float is coarse. The first piece then leaves out a
  /// term `x`, which takes the place of its constant, 0. Every other piece's constant is larger than
  /// `x - centre`, so the greater of the two is always the one to add.
  bool splits_slope;
  Table centres;
  /// `coefficients[n][piece]` multiplies `(x - centres[piece])^n`.
  std::array<Table, kTerms> coefficients;
};

}  // namespace tarry::cpu
