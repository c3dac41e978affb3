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
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "kernels/cpu/math/polynomial.h"

namespace {

using tarry::cpu::Pieces;
using tarry::cpu::Table;
using Real = long double;
using RealFunction = std::function<Real(Real)>;

constexpr Real kLn2 = std::numbers::ln2_v<Real>;
constexpr std::uint32_t kPieces = Table().size();

// Fitting.

/// A point near the middle at which `f` is all but a float, so that the constant term loses nothing.
float best_centre(const RealFunction& f, Real from, Real to) {
  constexpr int kTries = 1024;
  float best = 0;
  Real least = 1;
  for (int step = 0; step < kTries; ++step) {
    const auto centre = static_cast<float>(from + (to - from) * (0.4L + 0.12L * step / kTries));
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

/// Where a piece starts and ends.
std::pair<Real, Real> bounds_of(const Pieces& pieces, std::size_t piece) {
  const std::uint32_t first = std::bit_cast<std::uint32_t>(pieces.offset) >> pieces.shift;
  const std::uint32_t code = first + (piece - first) % kPieces;
  const auto start = [&](std::uint32_t of) {
    return std::max(Real{std::bit_cast<float>(of << pieces.shift)} - pieces.offset, 0.0L) / pieces.scale;
  };
  return {start(code), start(code + 1)};
}

Pieces cut(const RealFunction& f, float limit, float offset, int shift) {
  // The limit falls just short of a ninth piece.
  const auto end = std::bit_cast<float>(((std::bit_cast<std::uint32_t>(offset) >> shift) + kPieces) << shift);
  Pieces pieces{.limit = limit, .scale = 0.999F * (end - offset) / limit, .offset = offset, .shift = shift};
  for (std::size_t piece = 0; piece < kPieces; ++piece) {
    const auto [from, to] = bounds_of(pieces, piece);
    pieces.centres[piece] = from == 0 ? 0 : best_centre(f, from, to);
    pieces.values[piece] = static_cast<float>(f(pieces.centres[piece]));
  }
  return pieces;
}

/// For each piece, `(f(centre + t) - f(centre)) / t` as a polynomial in `t`, less 1 in the first piece. There
/// is a table for each power.
std::vector<Table> fit_slopes(const RealFunction& f, const Pieces& pieces, int terms) {
  std::vector<Table> tables(terms);
  for (std::size_t piece = 0; piece < kPieces; ++piece) {
    const auto [from, to] = bounds_of(pieces, piece);
    const Real centre = pieces.centres[piece];
    const auto slope = [&](Real t) { return (f(centre + t) - f(centre)) / t - (centre == 0 ? 1 : 0); };
    // The slope's error counts for most at the piece's ends, and nodes a little further out lessen it there.
    const Real margin = 0.005L * (to - from);
    const std::vector<float> fitted =
        fit(slope, centre == 0 ? 0 : from - centre - margin, to - centre + margin, terms);
    for (int power = 0; power < terms; ++power) tables[power][piece] = fitted[power];
  }
  return tables;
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

void print_pieces(const char* name, const Pieces& pieces) {
  fmt::print("inline constexpr Pieces {} = {{\n", name);
  fmt::print("    .limit = {:#}F,\n    .scale = {:.6a}F,\n    .offset = {}F,\n    .shift = {},\n",
             pieces.limit, pieces.scale, pieces.offset, pieces.shift);
  fmt::print("    .centres =\n        {},\n    .values =\n        {}}};\n\n", braced(pieces.centres, 8),
             braced(pieces.values, 8));
}

void print_exponentials() {
  Table roots{};
  for (std::size_t k = 0; k < kPieces; ++k) roots[k] = static_cast<float>(std::exp2(Real(k) / kPieces));
  fmt::print("/// 2^(k / 8).\ninline constexpr Table kRootsOfTwo =\n    {};\n\n", braced(roots, 4));

  // The error is multiplied by r, so it counts for most at the ends. Nodes a little further out lessen it
  // there.
  constexpr Real kRange = 1.05L / (2 * kPieces);
  print_polynomial(
      "kExp", "(exp(r) - 1) / r", [](Real r) { return std::expm1(r) / r; }, -kRange * kLn2, kRange * kLn2, 3);
  print_polynomial(
      "kExp2", "(exp2(r) - 1) / r", [](Real r) { return std::expm1(r * kLn2) / r; }, -kRange, kRange, 3);
  print_polynomial(
      "kExpm1", "(exp(r) - 1 - r) / r^2", [](Real r) { return (std::expm1(r) - r) / (r * r); }, -0.35L, 0.36L,
      5);
}

// At their limits, tanh and erf are 1 in float32.

void print_tanh() {
  print_pieces("kTanh", cut([](Real x) { return std::tanh(x); }, 9.2F, 1.33F, 21));
  // Wider pieces go beyond this range, but only where tanh is so flat that the error hardly shows.
  const auto rest = [](Real s) { return (std::sqrt(s) / std::tanh(std::sqrt(s)) - 1) / s; };
  print_polynomial("kCoth", "(t / tanh(t) - 1) / t^2, in t^2", rest, 0, 0.3L, 3);
}

void print_erf() {
  constexpr int kTerms = 6;
  const auto erf = [](Real x) { return std::erf(x); };
  const Pieces pieces = cut(erf, 4, 1.27F, 20);
  print_pieces("kErf", pieces);
  fmt::print(
      "/// (erf(centre + t) - erf(centre)) / t for each piece, less 1 in the first. A table is a power of "
      "t.\n");
  fmt::print("inline constexpr std::array<Table, {}> kErfSlopes = {{{{\n", kTerms);
  for (const Table& table : fit_slopes(erf, pieces, kTerms)) fmt::print("    {},\n", braced(table, 4));
  fmt::print("}}}};\n\n");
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
  print_exponentials();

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

  print_tanh();
  print_erf();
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
