#include <bit>
#include <cmath>

#include "streams/record.h"
#include "tarry/creation.h"
#include "tarry/format.h"
#include "tests/support/arithmetic.h"
#include "tests/support/harness.h"
#include "tests/support/oracle.h"

namespace tarry::testing {
namespace {

Tensor primitive(ScalarOp op, const Tensor& a, const Tensor& b) {
  const auto arity = static_cast<std::uint8_t>(info(op).arity);
  return record({.kind = OpKind::Map, .scalar = op, .dtype = a.dtype(), .arity = arity, .shape = a.shape()},
                {&a, arity > 1 ? &b : nullptr});
}

/// The distance in units of the last place of the true value. A special case is right or infinitely wrong.
double ulps(float actual, double truth) {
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
      const double error =
          ulps(results[place], static_cast<double>(compute_wide(op, arguments[place], 0, DType::Float32)));
      if (error > worst.first) worst = {error, arguments[place]};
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

TEST_CASE("float32 functions are within 2 ULP over their whole range") {
  for (const ScalarOp op : approximate_ops()) {
    if (info(op).arity > 1) continue;
    const auto [error, argument] = worst_error(op, 20011);
    INFO(info(op).name << " of " << argument);
    CHECK(error <= 2);
  }
}

TEST_CASE("the inlined functions are within 2 ULP for every float32", "[.exhaustive]") {
  using enum ScalarOp;
  for (const ScalarOp op : {Exp, Log, Tanh, Erf, Sin, Cos}) {
    const auto [error, argument] = worst_error(op, 1);
    fmt::print("{}: {:.3f} ULP at {}\n", info(op).name, error, argument);
    CHECK(error <= 2);
  }
}

TEST_CASE("math functions are right at special values, and on any bits") {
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
