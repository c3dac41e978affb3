#include <bit>
#include <cmath>

#include "streams/record.h"
#include "tarry/format.h"
#include "tarry/tarry.h"
#include "tests/support/arithmetic.h"
#include "tests/support/harness.h"
#include "tests/support/machine_variant.h"
#include "tests/support/oracle.h"

namespace tarry::testing {
namespace {

Tensor primitive(ScalarOp op, const Tensor& a, const Tensor& b) {
  const auto arity = static_cast<std::uint8_t>(info(op).arity);
  return record({.kind = OpKind::Map, .scalar = op, .dtype = a.dtype(), .arity = arity, .shape = a.shape()},
                {&a, arity > 1 ? &b : nullptr});
}

/// The distance in units of the last place of the true value. A special case is right or infinitely wrong.
double error_at(ScalarOp op, float argument, float actual) {
  const auto truth = static_cast<double>(compute_wide(op, argument, 0, DType::Float32));
  const auto rounded = static_cast<float>(truth);
  if (std::isnan(truth) || std::isnan(actual)) return std::isnan(truth) && std::isnan(actual) ? 0 : INFINITY;
  if (std::bit_cast<std::uint32_t>(actual) == std::bit_cast<std::uint32_t>(rounded) && !std::isnormal(actual))
    return 0;
  if (truth == 0 || std::isinf(truth) || std::signbit(actual) != std::signbit(truth)) return INFINITY;
  const double value = std::isinf(actual) ? std::copysign(0x1p128, actual) : actual;
  return std::abs(value - truth) / std::ldexp(1.0, std::max(std::ilogb(truth), -126) - 23);
}

/// Tries every `stride`th float32, and returns the largest error with its argument.
std::pair<double, float> worst_error(ScalarOp op, std::int64_t stride) {
  constexpr std::int64_t kAllFloats = std::int64_t{1} << 32;
  std::pair<double, float> worst;
  for (std::int64_t bits = 0; bits < kAllFloats;) {
    std::vector<float> arguments;
    for (; bits < kAllFloats && arguments.size() < 1 << 20; bits += stride) {
      arguments.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    }
    const Tensor x = from_vector(arguments, {std::ssize(arguments)});
    const std::vector<float> results = primitive(op, x, x).to_vector<float>();
    for (std::size_t place = 0; place < results.size(); ++place) {
      worst = std::max(worst, {error_at(op, arguments[place], results[place]), arguments[place]});
    }
  }
  return worst;
}

std::vector<ScalarOp> approximate_ops() {
  std::vector<ScalarOp> ops;
  for (int op = 0; op < std::ssize(kScalarOps); ++op) {
    if (is_approximate(static_cast<ScalarOp>(op))) ops.push_back(static_cast<ScalarOp>(op));
  }
  return ops;
}

TEST_CASE("float32 functions are within 2 ULP over their whole range", "[cpu]") {
  const MachineVariant variant(GENERATE(0, 1, 2));
  for (const ScalarOp op : approximate_ops()) {
    if (info(op).arity > 1) continue;
    const auto [error, argument] = worst_error(op, 20011);
    INFO(info(op).name << " of " << argument);
    CHECK(error <= 2);
  }
}

/// Of a run of float32s, the one whose result is furthest from the float64 function's.
float worst_argument(ScalarOp op, const Tensor& bits) {
  const Tensor x = stored(bitcast(bits, DType::Float32));
  const Tensor wide = astype(x, DType::Float64);
  const Tensor truth = primitive(op, wide, wide);
  const Tensor binade = bitcast(bitcast(truth, DType::Int64) & (std::int64_t{0x7ff} << 52), DType::Float64);
  const Tensor error = abs(primitive(op, x, x) - truth) / maximum(binade, 0x1p-126);
  return take(x, argmax(where(isfinite(astype(truth, DType::Float32)), error, 0.0))).item<float>();
}

// Past 2^15 a sine or a cosine is libm's, and exp, erf and tanh have levelled off.
TEST_CASE("the inlined functions are within 2 ULP for every float32", "[.exhaustive]") {
  using enum ScalarOp;
  constexpr std::int64_t kRun = 1 << 16;
  const Tensor run = stored(astype(arange(kRun), DType::UInt32));
  for (const ScalarOp op : {Cbrt, Atan, Log2, Log10, Log, Erf, Tanh, Exp, Exp2, Expm1, Log1p, Sin, Cos}) {
    std::pair<double, float> worst;
    for (std::int64_t first = 0; first < std::int64_t{1} << 32; first += kRun) {
      const auto start = std::bit_cast<float>(static_cast<std::uint32_t>(first));
      const bool takes_size = op == Log || op == Log2 || op == Log10 || op == Cbrt || op == Atan;
      if (takes_size ? std::signbit(start) || std::isnan(start) : !(std::abs(start) <= 0x1p15)) continue;
      const float argument = worst_argument(op, run + first);
      const Tensor x = from_vector<float>({argument}, {1});
      worst = std::max(worst, {error_at(op, argument, primitive(op, x, x).item<float>()), argument});
    }
    fmt::print("{}: {:.3f} ULP at {}\n", info(op).name, worst.first, worst.second);
    CHECK(worst.first <= 2);
  }
}

TEST_CASE("tanh and erf level off at exactly 1") {
  const MachineVariant variant(GENERATE(0, 1, 2));
  const Tensor x = stored(linspace(3, 12, 100'000));
  for (const Tensor& y : {tanh(x), erf(x)}) {
    CHECK(max(y).item<float>() == 1);
    CHECK(min(where(x > 9.2, y, 1.0)).item<float>() == 1);
  }
}

TEST_CASE("erfc keeps its digits far into the tail") {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const double end = dtype == DType::Float32 ? 10.5 : 27.5;  // Past the least subnormal result.
    const Tensor x = stored(linspace(-6, end, 4000, true, dtype));
    check_against_oracle([&] { return erfc(x); });
  }
}

TEST_CASE("math functions are right at special values, and on any bits") {
  const MachineVariant variant(GENERATE(0, 1, 2));
  const DType dtype = GENERATE(DType::Float32, DType::Float64);
  const auto specials = bits_of(special_values(dtype));
  std::vector<std::uint64_t> first;
  std::vector<std::uint64_t> second;
  for (const std::uint64_t special : specials) {
    first.insert(first.end(), specials.size(), special);
    second.insert(second.end(), specials.begin(), specials.end());
  }
  Dice dice(1);
  for (auto* operand : {&first, &second}) {
    for (int extra = 0; extra < 2000; ++extra) {
      const double moderate = std::ldexp(dice.fraction() - 0.5, static_cast<int>(dice.below(12)));
      operand->push_back(extra % 2 == 0 ? dice.roll() : Scalar(moderate).bits_as(dtype));
    }
  }
  const Tensor a = from_bits(first, {std::ssize(first)}, dtype);
  const Tensor b = from_bits(second, a.shape(), dtype);
  for (const ScalarOp op : approximate_ops()) {
    INFO(info(op).name);
    check_against_oracle([&] { return primitive(op, a, b); });
  }
}

}  // namespace
}  // namespace tarry::testing
