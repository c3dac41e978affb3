#pragma once

#include <array>
#include <functional>
#include <vector>

// The approximations behind the inline math functions. They are fitted on first use, from libm's long double
// functions, so the source has no table of magic numbers.

namespace tarry::cpu {

using RealFunction = std::function<long double(long double)>;

/// Coefficients, the constant first.
using Polynomial = std::vector<float>;

/// The polynomial with `terms` coefficients that meets `f` at the Chebyshev nodes, which is close to the
/// best.
Polynomial fit(const RealFunction& f, long double from, long double to, int terms);

/// An odd function that levels off, as 16 polynomials for the arguments from 0 to `limit`. The piece for `x`
/// is given by four bits of the float `scale * x + 1`, so pieces are narrow near 0, where the function bends.
struct Pieces {
  static constexpr int kCount = 16;
  static constexpr int kTerms = 6;
  static constexpr int kIndexShift = 21;
  using Table = std::array<float, kCount>;

  Pieces(const RealFunction& f, float limit);

  float limit;
  float scale;
  /// The slope at 0 is a little over 1, where a float is coarse. So the first piece leaves out a term `x`,
  /// which takes the place of its constant, 0. Every other piece's constant is larger than `x - centre`.
  bool splits_slope;
  Table centres{};
  /// Of the powers of `x - centre`.
  std::array<Table, kTerms> coefficients{};
};

}  // namespace tarry::cpu
