// Fits the polynomials of the CPU's float32 math functions, and prints kernels/cpu/math/coefficients.h:
//
//     cmake --build build --target fit_coefficients
//     build/tools/fit_coefficients > kernels/cpu/math/coefficients.h
//
// After a change, run `test_kernels [.exhaustive]`, which tries the functions on every float32.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numbers>
#include <span>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "kernels/cpu/math/polynomial.h"

namespace {

using tarry::cpu::PiecewisePolynomial;
using Real = long double;
using RealFunction = std::function<Real(Real)>;

constexpr Real kLn2 = std::numbers::ln2_v<Real>;

// Fitting.

/// A point near the middle at which `f` is all but a float, so that the constant term loses nothing.
float best_centre(const RealFunction& f, Real from, Real to) {
  constexpr int kTries = 64;
  float best = 0;
  Real least = 1;
  for (int step = 0; step < kTries; ++step) {
    const auto centre = static_cast<float>(from + (to - from) * (0.3L + 0.4L * step / kTries));
    const Real value = f(centre);
    if (const Real lost = std::abs(value - static_cast<float>(value)); lost < least) {
      least = lost;
      best = centre;
    }
  }
  return best;
}

/// The polynomial with `terms` coefficients that meets `f` at the Chebyshev nodes, which is close to the
/// minimax one.
template <class Number = float>
std::vector<Number> fit(const RealFunction& f, Real from, Real to, int terms) {
  std::vector<Real> nodes(terms);
  std::vector<Real> c(terms);
  for (int i = 0; i < terms; ++i) {
    nodes[i] = (from + to + (to - from) * std::cos(std::numbers::pi_v<Real> * (i + 0.5L) / terms)) / 2;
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

PiecewisePolynomial fit_pieces(const RealFunction& f, float limit) {
  constexpr int kPieces = PiecewisePolynomial::kPieces;
  constexpr int kTerms = PiecewisePolynomial::kTerms;
  constexpr int kIndexShift = PiecewisePolynomial::kIndexShift;
  // `scale * x + 1` stays below 16: four binades, of four pieces each.
  PiecewisePolynomial pieces{
      .limit = limit, .scale = 14.99F / limit, .splits_slope = f(0x1p-40L) > 0x1.001p-40L};
  for (std::uint32_t step = 0; step < kPieces; ++step) {
    const std::uint32_t code = (std::bit_cast<std::uint32_t>(1.0F) >> kIndexShift) + step;
    const auto start = [&](std::uint32_t of) {
      return (std::bit_cast<float>(of << kIndexShift) - 1.0L) / pieces.scale;
    };
    const float centre = step == 0 ? 0 : best_centre(f, start(code), start(code + 1));
    const int split_off = step == 0 && pieces.splits_slope ? 1 : 0;
    const auto slope = [&](Real t) { return (f(centre + t) - f(centre)) / t - split_off; };
    // The slope's error counts for most at the piece's ends, and nodes a little further out lessen it there.
    const Real margin = 0.005L * (start(code + 1) - start(code));
    const Real from = step == 0 ? 0 : start(code) - centre - margin;
    const std::vector<float> rest = fit(slope, from, start(code + 1) - centre + 1e-6L + margin, kTerms - 1);
    pieces.centres[code % kPieces] = centre;
    pieces.coefficients[0][code % kPieces] = static_cast<float>(f(centre));
    for (int power = 1; power < kTerms; ++power) pieces.coefficients[power][code % kPieces] = rest[power - 1];
  }
  return pieces;
}

std::vector<float> split(Real constant, int count) {
  std::vector<float> parts(count);
  for (float& part : parts) {
    part = static_cast<float>(constant);
    constant -= part;
  }
  return parts;
}

// Printing. Floats are in hexadecimal, which is exact.

std::string braced(std::span<const float> numbers, int indent) {
  constexpr std::size_t kInLine = 4;
  std::string text;
  for (std::size_t first = 0; first < numbers.size(); first += kInLine) {
    if (first > 0) text += fmt::format(",\n{:{}}", "", indent + 1);
    const auto line = numbers.subspan(first, std::min(kInLine, numbers.size() - first));
    text += fmt::format("{:.6a}F", fmt::join(line, "F, "));
  }
  return '{' + text + '}';
}

void print_constant(const char* name, const char* meaning, Real constant, int parts) {
  fmt::print("/// {}.\ninline constexpr SplitConstant<{}> {} = {};\n\n", meaning, parts, name,
             braced(split(constant, parts), 0));
}

void print_base(const char* name, Real of_e) {
  fmt::print("inline constexpr LogBase {} = {{\n    .of_e = {},\n    .of_2 = {}}};\n\n", name,
             braced(split(of_e, 2), 0), braced(split(kLn2 * of_e, 2), 0));
}

void print_polynomial(const char* name, const char* formula, const RealFunction& f, Real from, Real to,
                      int terms) {
  fmt::print("/// {}, on [{:.4g}, {:.4g}].\ninline constexpr Polynomial<{}> {} =\n    {};\n\n", formula, from,
             to, terms, name, braced(fit(f, from, to, terms), 4));
}

void print_pieces(const char* name, const RealFunction& f, float limit) {
  const PiecewisePolynomial pieces = fit_pieces(f, limit);
  fmt::print("inline constexpr PiecewisePolynomial {} = {{\n", name);
  fmt::print("    .limit = {}F,\n    .scale = {:.6a}F,\n    .splits_slope = {},\n", pieces.limit,
             pieces.scale, pieces.splits_slope);
  fmt::print("    .centres =\n        {},\n    .coefficients = {{{{\n", braced(pieces.centres, 8));
  for (const auto& table : pieces.coefficients) fmt::print("        {},\n", braced(table, 8));
  fmt::print("    }}}}}};\n\n");
}

void print_erfc() {
  using tarry::cpu::kErfcLimit;
  using tarry::cpu::kErfcPole;
  constexpr int kTerms = 10;
  const auto rest = [](Real t) {
    const Real x = kErfcPole / t - kErfcPole;
    return std::erfc(x) * std::exp(x * x) / t;
  };
  fmt::print(
      "/// erfc(x) * exp(x^2) / t, in t.\ninline constexpr Polynomial<{}, double> kErfc = {{\n    "
      "{:a}}};\n\n",
      kTerms, fmt::join(fit<double>(rest, kErfcPole / (kErfcLimit + kErfcPole), 1, kTerms), ",\n    "));
}

void print_approximations() {
  print_constant("kLn2", "log(2)", kLn2, 2);
  print_constant("kHalfPi", "pi / 2", std::numbers::pi_v<Real> / 2, 3);
  print_base("kBaseE", 1);
  print_base("kBase2", std::numbers::log2e_v<Real>);
  print_base("kBase10", std::numbers::log10e_v<Real>);

  // Each polynomial is what remains after the function's leading terms, which are added last and exactly.
  print_polynomial(
      "kExp", "(exp(r) - 1) / r", [](Real r) { return std::expm1(r) / r; }, -0.3466L, 0.3466L, 6);
  print_polynomial(
      "kExp2", "(exp2(r) - 1) / r", [](Real r) { return std::expm1(r * kLn2) / r; }, -0.5L, 0.5L, 6);

  constexpr float kRootHalf = std::numbers::sqrt2_v<float> / 2;
  const auto log_rest = [](Real f) { return (std::log1p(f) - f) / (f * f); };
  print_polynomial("kLog", "(log(1 + f) - f) / f^2", log_rest, kRootHalf - 1, 2 * kRootHalf - 1, 9);

  constexpr Real kSineRange = 0.63;  // (pi / 4)^2, and a little more.
  const auto sin_rest = [](Real s) { return (std::sin(std::sqrt(s)) / std::sqrt(s) - 1) / s; };
  const auto cos_rest = [](Real s) { return (std::cos(std::sqrt(s)) - 1) / s; };
  const auto atan_rest = [](Real s) { return (std::atan(std::sqrt(s)) / std::sqrt(s) - 1) / s; };
  print_polynomial("kSin", "(sin(r) / r - 1) / r^2, in r^2", sin_rest, 0, kSineRange, 4);
  print_polynomial("kCos", "(cos(r) - 1) / r^2, in r^2", cos_rest, 0, kSineRange, 4);
  print_polynomial("kAtan", "(atan(t) / t - 1) / t^2, in t^2", atan_rest, 0, 1, 10);

  // At the limits, each is 1 in float32.
  print_pieces("kTanh", [](Real t) { return std::tanh(t); }, 9.7F);
  print_pieces("kErf", [](Real t) { return std::erf(t); }, 4.2F);
  print_erfc();
}

}  // namespace

int main() {
  fmt::print(
      "#pragma once\n\n"
      "// Generated by tools/fit_coefficients.cpp. Do not edit.\n\n"
      "#include \"kernels/cpu/math/polynomial.h\"\n\n"
      "// clang-format off\n"
      "// NOLINTBEGIN(modernize-use-std-numbers)\n"
      "namespace tarry::cpu::coefficients {{\n\n");
  print_approximations();
  fmt::print("}}  // namespace tarry::cpu::coefficients\n// NOLINTEND(modernize-use-std-numbers)\n");
}
