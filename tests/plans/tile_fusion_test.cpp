// What tile fusion writes into a plan: attention's typed result, and the reason when it declines.

#include <algorithm>

#include "fusion/optimizer.h"
#include "tarry/tarry.h"
#include "tests/plans/support.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

struct Heads {
  explicit Heads(std::int64_t count = 8, std::int64_t size = 64, DType dtype = DType::Float32)
      : q(input({count, 1024, size}, dtype)),
        k(input({count, 1024, size}, dtype)),
        v(input({count, 1024, size}, dtype)) {}

  Tensor scores() const { return matmul(q, k.mT()); }
  Tensor attention() const { return matmul(nn::softmax(scores()), v); }

  Tensor q;
  Tensor k;
  Tensor v;
};

using Build = std::function<Tensor()>;

/// The temporaries of `build` are gone by the time that it is planned, so they are not outputs.
Plan plan_of(const Build& build, const Target& target) {
  const Tensor result = build();
  return optimize(graph_of({result}), target, /*fuse=*/true);
}

Stage middle_stage(const Build& build) {
  const Plan plan = plan_of(build, cuda_target());
  REQUIRE(plan.steps.size() == 1);
  REQUIRE(plan.steps[0].kind == StepKind::Attention);
  return plan.steps[0].stages[1];
}

/// The reasons for which the target did not fuse tiles, in the whole plan.
std::string reasons(const Target& target, const Build& build) {
  const bool fuses_rows = target.can.tile_fusion == Target::TileFusion::Rows;
  const Plan plan = plan_of(build, target);
  std::string text;
  for (const Step& step : plan.steps) {
    for (const auto& [strategy, reason] : step.refusals) {
      if (strategy == (fuses_rows ? Strategy::TileFusion : Strategy::FlashAttention)) text += reason;
    }
  }
  return text;
}

void check_reason(const Target& target, const Build& build, std::string_view reason) {
  const std::string found = reasons(target, build);
  INFO("wanted '" << reason << "' in '" << found << "'");
  CHECK(found.find(reason) != std::string::npos);
}

TEST_CASE("the optimizer finds the online softmax") {
  const Stage stage = middle_stage([&] { return Heads().attention(); });
  REQUIRE(stage.online_softmax);
  const std::vector<Value>& values = stage.program.values;
  CHECK(stage.is_passed_in(stage.online_softmax->score));
  CHECK(values[stage.online_softmax->running_max].op == ScalarOp::Maximum);
  CHECK(values[stage.online_softmax->exp].op == ScalarOp::Exp);
  CHECK(values[stage.online_softmax->total].reduced == AxisSet::of(stage.key_axis));
}

TEST_CASE("weights that rescaling would get wrong are not online") {
  CHECK(!middle_stage([&] { return Heads(8, 64, DType::Float16).attention(); }).online_softmax);
  const Heads heads;
  CHECK(!middle_stage([&] { return matmul(sqrt(nn::softmax(heads.scores())), heads.v); }).online_softmax);
}

TEST_CASE("attention by rows knows its softmax, and the axes of its mask") {
  const Heads heads;
  const auto mask_axes = [&](const std::function<Tensor(const Tensor&)>& weights_of) {
    const Plan plan = plan_of([&] { return matmul(weights_of(heads.scores()), heads.v); }, cpu_target());
    REQUIRE(plan.steps.size() == 1);
    return plan.steps[0].is_attention_by_rows() ? plan.steps[0].stages[0].mask_axes.size() : -1;
  };
  CHECK(mask_axes([](const Tensor& s) { return nn::softmax(s * 0.5); }) == 0);
  CHECK(mask_axes([](const Tensor& s) { return nn::softmax(s + input({1024})); }) == 1);
  CHECK(mask_axes([](const Tensor& s) { return nn::softmax(s + input({8, 1, 1024})); }) == 2);
  CHECK(mask_axes([](const Tensor& s) {
          const Tensor p = nn::softmax(where(arange(1024) <= expand_dims(arange(1024), 1), s, -1e9));
          return where(isnan(p), 0, p);
        }) == 2);
  CHECK(mask_axes([](const Tensor& s) { return sqrt(nn::softmax(s)); }) == -1);
}

TEST_CASE("layers that share a position bias are each one step") {
  const auto build = [] {
    const Heads heads;
    const Tensor buckets = input({1024, 1024}, DType::Int64);
    const Tensor bias =
        where(input({1024}, DType::Bool), moveaxis(take(input({32, 8}), buckets, 0), 2, 0), -1e9);
    const auto layer = [&](const Tensor& q) {
      return matmul(nn::softmax(matmul(q, heads.k.mT()) + bias), heads.v);
    };
    return layer(layer(layer(layer(heads.q))));
  };
  CHECK(std::ranges::count_if(plan_of(build, cpu_target()).steps, &Step::is_attention_by_rows) == 4);
}

TEST_CASE("grouped heads that lie side by side in each token are one step") {
  const Tensor kv = input({2, 128, 64});
  const auto build = [&] { return nn::attention(swap_axes(input({128, 6, 64}), 0, 1), kv, kv); };
  CHECK(std::ranges::count_if(plan_of(build, cpu_target()).steps, &Step::is_attention_by_rows) == 1);
}

TEST_CASE("short attention is one step too") {
  const Tensor x = input({12, 16, 64});
  const Plan plan = plan_of([&] { return nn::attention(x, x, x); }, cpu_target());
  REQUIRE(plan.steps.size() == 1);
  CHECK(plan.steps[0].is_attention_by_rows());
}

TEST_CASE("a GEMM that is not tile-fused says why") {
  const Heads heads;
  for (const Target& target : {cpu_target(), cuda_target()}) {
    INFO(target.architecture);
    CHECK(reasons(target, [&] { return heads.attention(); }).empty());
    CHECK(reasons(target, [&] { return heads.scores(); }).empty());
    check_reason(target, [&] { return Heads(8, 320).attention(); }, "K is so long");
    check_reason(
        target, [&] { return matmul(nn::softmax(flip(heads.scores(), 1)), heads.v); }, "one row at a time");
    const Tensor scores = heads.scores();
    check_reason(target, [&] { return matmul(nn::softmax(scores), heads.v); }, "must be stored anyway");
  }
  check_reason(cpu_target(), [&] { return sort(heads.scores()); }, "an extern call");
}

TEST_CASE("what is nearly flash attention says why it is not") {
  const Heads heads;
  check_reason(cuda_target(), [&] { return Heads(1).attention(); }, "too few rows to keep the device busy");
  check_reason(cuda_target(), [&] { return Heads(8, 64, DType::Float64).attention(); }, "float32");
  check_reason(
      cuda_target(), [&] { return matmul(nn::softmax(heads.scores()), input({8, 1024, 320})); }, "too wide");
  check_reason(
      cuda_target(), [&] { return matmul(nn::softmax(nn::softmax(heads.scores())), heads.v); },
      "too many reductions");
  // Nobody would expect it of two GEMMs with no reduction between them.
  CHECK(reasons(cuda_target(), [&] { return matmul(tanh(heads.scores()), heads.v); }).empty());
}

}  // namespace
}  // namespace tarry::testing
