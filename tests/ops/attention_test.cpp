// Attention where a mask hides whole tiles of keys, which the CPU then leaves out.

#include <cmath>
#include <limits>

#include "tests/ops/support.h"

namespace tarry::testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kLowest = std::numeric_limits<float>::lowest();

using Masking = std::function<Tensor(const Tensor& scores)>;

/// Several blocks of queries, and keys that end inside a vector of their third panel.
struct Heads {
  static constexpr std::int64_t kTokens = 139;

  static Tensor tokens(std::uint64_t seed) { return sample({2, kTokens, 5}, DType::Float32, {-1, 1, seed}); }
  /// How far each key is behind each query.
  static Tensor behind() { return expand_dims(arange(kTokens), 1) - arange(kTokens); }

  Tensor attend(const Masking& mask, bool guards_nan = false) const {
    const Tensor weights = nn::softmax(mask(matmul(q, k.mT()) * 0.5));
    return matmul(guards_nan ? where(isnan(weights), 0, weights) : weights, v);
  }

  Tensor q = tokens(1);
  Tensor k = tokens(2);
  Tensor v = tokens(3);
};

Masking adding(const Tensor& seen, double fill) {
  const Tensor mask = stored(astype(where(seen, 0.0, fill), DType::Float32));
  return [mask](const Tensor& scores) { return scores + mask; };
}

Masking causal(double fill) {
  return [fill](const Tensor& scores) { return where(Heads::behind() >= 0, scores, fill); };
}

Tensor with_token(const Tensor& x, std::int64_t token, double number) {
  return stored(where(expand_dims(arange(Heads::kTokens), 1) == token, number, x));
}

/// The oracle allows much where NaN and infinity meet, so this holds the result to the unfused one.
void check_as_unfused(const std::function<Tensor()>& build,
                      std::source_location where = std::source_location::current()) {
  const SettingsGuard guard;
  const Tensor fused = stored(build());
  set_fusion(false);
  check_values(fused, values(build()), 1e-5, where);
}

TEST_CASE("each spelling of a mask") {
  const Heads heads;
  const Tensor behind = stored(Heads::behind());
  check_against_oracle([&] { return nn::attention(heads.q, heads.k, heads.v, {.causal = true}); });
  const Tensor window = stored((behind >= 0) & (behind < 20));
  check_against_oracle([&] { return nn::attention(heads.q, heads.k, heads.v, {.mask = window}); });
  for (const double fill : {-kInfinity, kLowest, -10000.0, -3.0}) {
    CAPTURE(fill);
    check_as_unfused([&] { return heads.attend(causal(fill)); });
    check_as_unfused([&] { return heads.attend(adding(window, fill)); });
    check_as_unfused([&] { return heads.attend(adding(behind <= 0, fill), /*guards_nan=*/true); });
    const Masking hide = adding(window, fill);
    check_as_unfused([&] { return heads.attend([&](const Tensor& s) { return hide(tanh(s) * 30); }); });
  }
}

TEST_CASE("matrices share the scan of a mask only if they share the mask") {
  const Heads heads;
  const Tensor lengths = reshape(arange(2), {2, 1, 1}) * 100 + 20;
  check_as_unfused([&] { return heads.attend(adding(arange(Heads::kTokens) < lengths, kLowest)); });
  check_as_unfused([&] { return heads.attend(adding(arange(Heads::kTokens) >= 140 - lengths, kLowest)); });
  // The second matrix's sums outweigh the fill.
  Heads unequal;
  unequal.q = stored(round(unequal.q * 2) * (reshape(arange(2), {2, 1, 1}) * 32767 + 1));
  unequal.k = stored(round(unequal.k * 2));
  check_as_unfused([&] { return unequal.attend(adding(Heads::behind() >= 0, -10000)); });
}

TEST_CASE("a row that is masked throughout") {
  const Heads heads;
  // The first 60 rows see nothing: a whole block, and a part of the next.
  const Tensor seen = stored(Heads::behind() >= 60);
  check_as_unfused([&] { return nn::attention(heads.q, heads.k, heads.v, {.mask = seen}); });
  for (const double fill : {-kInfinity, kLowest, -10000.0}) {
    CAPTURE(fill);
    const Masking replace = [&](const Tensor& scores) { return where(seen, scores, fill); };
    check_as_unfused([&] { return heads.attend(replace); });
    check_as_unfused([&] { return heads.attend(replace, /*guards_nan=*/true); });
  }
  check_as_unfused([&] { return heads.attend(adding(seen, kLowest)); });
}

TEST_CASE("keys that look hidden count if the others are as low") {
  Heads heads;
  heads.q = stored(heads.q * 0);
  const Masking nearly = [](const Tensor& s) { return where(Heads::behind() >= 0, s - 999, -1001); };
  check_as_unfused([&] { return heads.attend(nearly); });
}

TEST_CASE("NaN and infinity behind a mask go where they would unfused") {
  const double number = GENERATE(kNaN, kInfinity, -kInfinity);
  CAPTURE(number);
  for (Tensor Heads::* const operand : {&Heads::q, &Heads::k, &Heads::v}) {
    Heads heads;
    heads.*operand = with_token(heads.*operand, Heads::kTokens - 2, number);
    check_as_unfused([&] { return heads.attend(causal(-kInfinity)); });
    check_as_unfused([&] { return heads.attend(adding(Heads::behind() >= 0, -kInfinity)); });
    check_as_unfused(
        [&] { return heads.attend(adding(Heads::behind() >= 0, kLowest), /*guards_nan=*/true); });
  }
  const Tensor seen = stored(Heads::behind() >= 0);
  const Tensor spoilt = stored(astype(where(Heads::behind() == -100, number, 0.0), DType::Float32));
  check_as_unfused(
      [&] { return Heads().attend([&](const Tensor& s) { return where(seen, s, kLowest) + spoilt; }); });
}

TEST_CASE("values whose undivided sum would overflow") {
  Heads heads;
  heads.v = stored(full(heads.v.shape(), 3e38, DType::Float32));
  check_values(heads.attend(causal(-kInfinity)), {3e38}, 1e-5);
}

TEST_CASE("a bad index behind a mask is still reported") {
  const Tensor table = sample({4});
  const Tensor buckets = stored(where(Heads::behind() == -130, 9, 0));
  const Masking biased = [&](const Tensor& s) { return causal(-kInfinity)(s + take(table, buckets)); };
  check_error([&] { values(Heads().attend(biased)); }, ErrorKind::Index);
}

TEST_CASE("masked attention with grouped heads, a past, and 16-bit inputs") {
  const DType dtype = GENERATE(DType::Float32, DType::Float16, DType::BFloat16);
  const Tensor q = sample({37, 4, 6}, dtype, {-1, 1, 1});
  const Tensor k = sample({2, 101, 6}, dtype, {-1, 1, 2});
  const Tensor v = sample({2, 101, 70}, dtype, {-1, 1, 3});
  check_against_oracle([&] { return nn::attention(swap_axes(q, 0, 1), k, v, {.causal = true}); });
}

TEST_CASE("masked attention compiles nothing for a new length") {
  const auto run = [](std::int64_t tokens) {
    const Tensor x = sample({8, tokens, 24});
    return stats_during([&] { eval(nn::attention(x, x, x, {.causal = true})); });
  };
  run(150);
  CHECK(run(333).kernels_compiled == 0);
}

TEST_CASE("masked attention has the same bits on any number of threads") {
  const SettingsGuard guard;
  const Tensor x =
      stored(sample({4, 500, 16}, DType::Float32, {-1, 1, 1}) * reshape(arange(4) * 20 + 1, {4, 1, 1}));
  const Tensor slope = stored(astype(abs(expand_dims(arange(500), 1) - arange(500)), DType::Float32) * -2000);
  const auto on = [&](int count) {
    set_threads(count);
    return values(nn::attention(x, x, x, {.mask = slope}));
  };
  CHECK((on(1) == on(3)));
}

}  // namespace
}  // namespace tarry::testing
