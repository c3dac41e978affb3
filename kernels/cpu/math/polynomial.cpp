#include "kernels/cpu/math/polynomial.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace tarry::cpu {
namespace {

/// A point near the middle at which `f` is all but a float, so that the constant term loses nothing.
float best_centre(const RealFunction& f, long double from, long double to) {
  constexpr int kTries = 64;
  float best = 0;
  long double least = 1;
  for (int step = 0; step < kTries; ++step) {
    const auto centre = static_cast<float>(from + (to - from) * (0.3L + 0.4L * step / kTries));
    const long double value = f(centre);
    if (const long double lost = std::abs(value - static_cast<float>(value)); lost < least) {
      least = lost;
      best = centre;
    }
  }
  return best;
}

}  // namespace

Polynomial fit(const RealFunction& f, long double from, long double to, int terms) {
  std::vector<long double> nodes(terms);
  std::vector<long double> c(terms);
  for (int i = 0; i < terms; ++i) {
    nodes[i] = (from + to + (to - from) * std::cos(std::numbers::pi_v<long double> * (i + 0.5L) / terms)) / 2;
    c[i] = f(nodes[i]);
  }
  // Newton's divided differences, and then the same polynomial in powers of x.
  for (int order = 1; order < terms; ++order) {
    for (int i = terms - 1; i >= order; --i) c[i] = (c[i] - c[i - 1]) / (nodes[i] - nodes[i - order]);
  }
  for (int order = terms - 2; order >= 0; --order) {
    for (int i = order; i < terms - 1; ++i) c[i] -= nodes[order] * c[i + 1];
  }
  return {c.begin(), c.end()};
}

Pieces::Pieces(const RealFunction& f, float limit)
    : limit(limit), scale(14.99F / limit), splits_slope(f(0x1p-40L) > 0x1.001p-40L) {
  for (std::uint32_t step = 0; step < kCount; ++step) {
    const std::uint32_t code = (std::bit_cast<std::uint32_t>(1.0F) >> kIndexShift) + step;
    const auto start = [&](std::uint32_t of) {
      return (std::bit_cast<float>(of << kIndexShift) - 1.0L) / scale;
    };
    const float centre = step == 0 ? 0 : best_centre(f, start(code), start(code + 1));
    const int split_off = step == 0 && splits_slope ? 1 : 0;
    const auto slope = [&](long double t) { return (f(centre + t) - f(centre)) / t - split_off; };
    // The slope's error counts for most at the piece's ends, and nodes a little further out lessen it there.
    const long double margin = 0.005L * (start(code + 1) - start(code));
    const long double from = step == 0 ? 0 : start(code) - centre - margin;
    const Polynomial rest = fit(slope, from, start(code + 1) - centre + 1e-6L + margin, kTerms - 1);
    centres[code % kCount] = centre;
    coefficients[0][code % kCount] = static_cast<float>(f(centre));
    for (int power = 1; power < kTerms; ++power) coefficients[power][code % kCount] = rest[power - 1];
  }
}

}  // namespace tarry::cpu
