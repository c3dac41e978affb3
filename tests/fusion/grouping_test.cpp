#include <algorithm>

#include "streams/observer.h"
#include "tarry/tarry.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

using Build = std::function<Tensor()>;

/// The kernels that it takes. It is checked against the oracle too.
std::int64_t kernels(const Build& build, std::source_location where = std::source_location::current()) {
  check_against_oracle(build, where);
  return kernels_for(build());
}

Plan plan_of(const Build& build) {
  struct LastPlan final : Observer {
    void flush_started(const Flush& flush) override { plan = flush.plan; }
    Plan plan;
  };
  const Tensor result = build();
  const auto seen = std::make_shared<LastPlan>();
  add_observer(seen);
  eval(result);
  remove_observer(*seen);
  return seen->plan;
}

bool has_boundary(const Build& build, Reason reason) {
  return std::ranges::count(plan_of(build).boundaries, reason, &Boundary::reason) > 0;
}

/// The reasons for which any kernel was refused a strategy, run together.
std::string why_not(Strategy strategy, const Build& build) {
  std::string reasons;
  for (const Step& step : plan_of(build).steps) {
    for (const Refusal& refusal : step.refusals)
      reasons += refusal.strategy == strategy ? refusal.reason : "";
  }
  return reasons;
}

Tensor bias_gelu(const Tensor& x, const Tensor& bias) {
  const Tensor y = x + bias;
  return 0.5 * y * (1 + erf(y * 0.70710678));
}

Tensor residual_norm(const Tensor& x, const Tensor& residual, const Tensor& gain) {
  const Tensor y = x + residual;
  const Tensor centred = y - mean(y, -1, true);
  return centred / sqrt(mean(centred * centred, -1, true) + 1e-5) * gain + gain;
}

Tensor scaled_softmax(const Tensor& x) {
  const Tensor y = x * 0.125;
  const Tensor weights = exp(y - max(y, -1, true));
  return weights / sum(weights, -1, true);
}

TEST_CASE("maps and chains of reductions, written from primitives, are one kernel") {
  const Tensor x = sample({96, 130});
  const Tensor row = sample({130});
  CHECK(kernels([&] { return bias_gelu(x, row); }) == 1);
  CHECK(kernels([&] { return residual_norm(x, sample({96, 130}), row); }) == 1);
  CHECK(kernels([&] { return scaled_softmax(x); }) == 1);
  CHECK(kernels([&] { return argmax(x * row, -1); }) == 1);
  CHECK(kernels([&] { return sum(abs(x - row), 0) * 2; }) == 1);
  CHECK(kernels([&] { return max(sample({5, 40, 7}) + 1, {0, 2}); }) == 1);
}

TEST_CASE("fusion goes through every view") {
  const Tensor x = sample({24, 36});
  const std::function<Tensor(const Tensor&)> views[] = {
      [](const Tensor& y) { return y.mT(); },
      [](const Tensor& y) { return flip(y); },
      [](const Tensor& y) { return y[{Slice{3, 20, 2}, Slice{30, 2, -3}}]; },
      [](const Tensor& y) { return reshape(y.mT(), {27, 32}); },
      [](const Tensor& y) { return roll(y, {5}, 1); },
      [](const Tensor& y) { return tile(y, {2, 3}); },
      [](const Tensor& y) { return repeat(y, 3, 1); },
      [](const Tensor& y) { return unfold(y, 1, 4, 2); },
      [](const Tensor& y) { return diagonal(y, 2); },
      [](const Tensor& y) { return pad(y, {{1, 2}, {3, 4}}); },
      [](const Tensor& y) { return concat({y, -y}, 1); },
      [](const Tensor& y) { return take(y, asarray({3, -1, 0}), 0); },
  };
  for (const auto& view : views) {
    INFO("view " << &view - views);
    CHECK(kernels([&] { return view(x * 2) + 1; }) == 1);
  }
}

TEST_CASE("a product takes in the work before and after it") {
  const Tensor x = sample({50, 70});
  const Tensor weights = sample({70, 90});
  CHECK(kernels([&] { return bias_gelu(matmul(x, weights), sample({90})); }) == 1);
  CHECK(kernels([&] {
          return matmul(x, astype(sample({90, 70}, DType::Int8), DType::Float32).mT() * 0.5);
        }) == 1);
  CHECK(kernels([&] { return matmul(x[0] + 1, weights) + 1; }) == 1);
  CHECK(kernels([&] { return matmul(nn::relu(matmul(x, weights)), weights.mT()); }) <= 2);
}

TEST_CASE("a product's epilogue goes on through a reshape that undoes another") {
  const Tensor x = sample({2, 9, 40});
  const Tensor weights = sample({40, 48});
  CHECK(kernels([&] {
          const Tensor heads = swap_axes(reshape(matmul(x, weights), {2, 9, 4, 12}), 1, 2);
          return reshape(reshape(heads, {8, 9, 12}).mT(), {2, 4, 12, 9}) * 0.5;
        }) == 1);
}

TEST_CASE("a norm that is spelt with a square stores only the product before it") {
  const Tensor x = sample({50, 70});
  const Tensor weights = sample({70, 90});
  const auto norm = [&] {
    const Tensor y = matmul(x, weights) + 1;
    return y * rsqrt(mean(y * y, -1, true) + 1e-6);
  };
  CHECK(kernels(norm) == 2);
  CHECK(plan_of(norm).boundaries.size() == 1);
}

TEST_CASE("results that share work share a kernel") {
  const Tensor x = sample({64, 100});
  const auto pair = [&] {
    const Tensor shared = exp(x);
    return Tensors{shared + 1, shared / sum(shared, 1, true)};
  };
  check_against_oracle(pair);
  const Tensors both = pair();
  CHECK(kernels_for(both[0], both[1]) == 1);
}

TEST_CASE("which results share a kernel does not depend on how many ops lie between them") {
  const Tensor x = sample({8, 100});
  const Tensor y = sample({8, 100});
  // These give x and y the same symbols, so only their having no source in common keeps them apart.
  const Tensor row = sample({100});
  const Tensor column = sample({8, 1});
  const Tensor unrelated = sample({5});
  for (int between = 56; between < 68; ++between) {
    INFO(between << " ops between");
    const Tensor first = x + row + column;
    Tensor chain = unrelated;
    for (int op = 0; op < between; ++op) chain = -chain;
    CHECK(kernels_for(first, chain, y + row + column) == 3);
  }
}

TEST_CASE("unfused, each op but a view is a kernel, and moves more bytes") {
  const Tensor x = sample({30, 40});
  const auto run = [&] { return stats_during([&] { eval(exp(x.mT() * 2) + 1); }); };
  CHECK(run().bytes_moved == 2 * 4800);
  const SettingsGuard guard;
  set_fusion(false);
  CHECK(run().kernels_launched == 3);
  CHECK(run().bytes_moved == 6 * 4800);
  CHECK(has_boundary([&] { return x * 2 + 1; }, Reason::FusionOff));
}

TEST_CASE("each boundary has its reason") {
  const Tensor x = sample({64, 64});
  CHECK(has_boundary([&] { return sort(x + 1) + 1; }, Reason::OpaqueCall));
  CHECK(has_boundary([&] { return sum(sample({1 << 20}) + 1); }, Reason::SplitReduction));
}

TEST_CASE("a reduction that is left as one task says why") {
  CHECK(why_not(Strategy::SplitK, [] { return sum(sample({100})); }).starts_with("there is too little work"));
  CHECK(why_not(Strategy::SplitK, [] {
          return cumulative_sum(sample({100}));
        }).starts_with("each step of a scan"));
  CHECK(why_not(Strategy::SplitK, [] { return sum(sample({1 << 20})); }).empty());
  CHECK(why_not(Strategy::SplitK, [] { return sum(sample({30, 40}), 1); }).empty());
}

TEST_CASE("a convolution that keeps its channels first says why", "[cpu]") {
  const auto convolve = [](std::int64_t outputs, std::int64_t groups) {
    return nn::conv2d(sample({1, 32, 20, 20}), sample({outputs, 32 / groups, 3, 3}), {},
                      {.stride = 2, .groups = groups});
  };
  const auto why = [](const Build& build) { return why_not(Strategy::ChannelsLast, build); };
  CHECK(why([&] { return sum(convolve(32, 1)); }).empty());
  CHECK(why([&] { return convolve(32, 1) + 1; }).starts_with("the result is held"));
  CHECK(why([&] { return convolve(32, 32); }).starts_with("the convolution runs as loops"));
  CHECK(why([&] { return sum(convolve(32, 2)); }).empty());
  CHECK(why([&] { return convolve(8, 1); }).starts_with("the convolution has too few"));
  CHECK(why([&] { return exp(sample({4, 5, 6}).mT()) + 1; }).empty());
}

TEST_CASE("unseen sizes compile nothing") {
  const auto run = [](std::int64_t rows, std::int64_t columns) {
    const Tensor x = sample({rows, columns});
    const Tensor row = sample({columns});
    eval(bias_gelu(x, row));
    eval(residual_norm(x, x, row));
    eval(scaled_softmax(x));
    eval(matmul(x, sample({columns, 96})) + 1);
  };
  for (const std::int64_t rows : {40, 500}) run(rows, 200);
  const Stats moved = stats_during([&] {
    for (const std::int64_t rows : {41, 64, 97, 333}) {
      for (const std::int64_t columns : {129, 256, 301}) run(rows, columns);
    }
  });
  CHECK(moved.kernels_compiled + moved.kernels_loaded == 0);
}

TEST_CASE("a cached plan is not used for sizes that it is wrong for") {
  for (const Shape& shape :
       {Shape{4, 6, 6}, Shape{6, 4, 6}, Shape{3, 8, 6}, Shape{2, 2, 9}, Shape{12, 3, 2}}) {
    check_against_oracle([&] { return reshape(sample(shape).mT() + 1, {6, -1}) * 2; });
    check_against_oracle([&] { return sum(sample(shape)[{ellipsis, Slice{0, 6}}], {1, 2}); });
  }
}

}  // namespace
}  // namespace tarry::testing
