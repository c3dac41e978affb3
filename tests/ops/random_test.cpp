#include <cmath>
#include <numbers>

#include "tests/ops/support.h"

namespace tarry::testing {
namespace {

constexpr std::int64_t kDraws = 20000;

/// Five standard errors for the mean, and 8% for the variance, which is four or more for these distributions.
void check_moments(const Tensor& draws, double mean, double variance) {
  double total = 0;
  double squares = 0;
  for (const double draw : values(draws)) {
    total += draw - mean;
    squares += (draw - mean) * (draw - mean);
  }
  CAPTURE(mean, variance);
  CHECK(std::abs(total / kDraws) < 5 * std::sqrt(variance / kDraws));
  CHECK(std::abs(squares / kDraws / variance - 1) < 0.08);
}

TEST_CASE("distributions have their means and variances") {
  random::seed(7);
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    check_moments(random::uniform(-1, 5, {kDraws}, {dtype}), 2, 3);
    check_moments(random::normal(1, 2, {kDraws}, {dtype}), 1, 4);
  }
  check_moments(random::exponential(4, {kDraws}), 0.25, 0.0625);
  check_moments(random::gumbel({kDraws}), std::numbers::egamma, std::numbers::pi * std::numbers::pi / 6);
  check_moments(random::bernoulli(0.2, {kDraws}), 0.2, 0.16);
  check_moments(random::bernoulli(floats({0.2}), {kDraws}), 0.2, 0.16);
  check_moments(random::randint(1, 7, {kDraws}), 3.5, 35.0 / 12);
  check_moments(random::randint(-(3LL << 61), 3LL << 61, {kDraws}) / 0x1p61, 0, 3);
  check_moments(random::categorical(broadcast_to(log(floats({1, 0, 3})), {kDraws, 3})), 1.5, 0.75);
  check_moments(nn::dropout(ones({kDraws}), 0.2), 1, 0.25);
}

TEST_CASE("draws stay in their ranges") {
  random::seed(8);
  const Tensor coarse = random::uniform(0.3, 1, {kDraws}, {DType::BFloat16});
  CHECK(min(coarse).item().to_double() >= 0.3);
  check_values(max(coarse), {1 - 0x1p-8});
  const Tensor dice = random::randint(-2, 3, {1000}, {DType::Int8});
  check_values(stack({min(dice), max(dice)}), {-2, 2});
  check_values(random::bernoulli(0, {100}), {0});
  check_values(random::bernoulli(1, {100}), {1});
  check_values(nn::dropout(ones({100}), 1), {0});
}

TEST_CASE("a draw depends on the seed and the order of the calls alone") {
  const random::Options own{.generator = random::Generator(3)};
  const Tensor first = random::uniform(0, 1, {2, 3}, own);
  random::normal(0, 1, {5});
  const Tensor second = random::uniform(0, 1, {4}, own);
  own.generator->seed(4);
  CHECK(values(random::uniform(0, 1, {4}, own)) != values(second));
  random::seed(3);
  check_values(random::uniform(0, 1, {10}), values(concat({first, second}, std::nullopt)));

  check_against_oracle(
      [] { return random::uniform(0, 1, {3, 5}, {.generator = random::Generator(3)}).mT(); });
  CHECK(random::normal(0, 1, {0, 2}).shape() == Shape{0, 2});
}

TEST_CASE("a captured function draws what a plain one would") {
  const auto noisy = [](const Tensor& x) { return x + random::uniform(0, 1, x.shape()); };
  const auto captured = capture(noisy);
  const Tensor x = counting({4});
  random::seed(5);
  const std::vector<Values> expected{values(noisy(x)), values(noisy(x)), values(noisy(x))};
  random::seed(5);
  for (const Values& each : expected) check_values(captured(x), each);
}

TEST_CASE("categorical draws do not depend on a shift of the logits") {
  const random::Generator generator(1);
  const Tensor drawn = random::categorical(full({4000, 4}, -1e7), -1, {.generator = generator});
  check_values(bincount(drawn) / 4000.0, {0.25}, 0.03);
}

TEST_CASE("a categorical draw with no possible class is an error") {
  constexpr float kInf = INFINITY;
  for (const Tensor& logits : {full({4}, -kInf), asarray({0.0F, NAN}), asarray({0.0F, kInf})})
    check_error([&] { eval(random::categorical(logits)); }, ErrorKind::Value, "all -inf");
  check_values(random::categorical(asarray({-kInf, 0.0F, -kInf})), {1});
  const Tensor logits = sample({3, 500});
  CHECK(kernels_for(random::categorical(logits)) == 1);
}

}  // namespace
}  // namespace tarry::testing
