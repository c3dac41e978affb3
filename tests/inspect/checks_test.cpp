// The two debugging checks, and `compare`.

#include <limits>

#include "streams/executable.h"
#include "tests/inspect/support.h"

namespace tarry::testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Turns a check on while it lives.
struct Checking {
  explicit Checking(void (*set)(bool)) : set(set) { set(true); }
  Checking(const Checking&) = delete;
  ~Checking() { set(false); }
  void (*set)(bool);
};

CallSite line(int number) { return CallSite("model.cpp", number); }

void check_blames(const Tensor& result, std::string_view text) {
  check_error([&] { eval(result); }, ErrorKind::Value, text);
}

/// Stands in for a fault in a kernel: it spoils the first element that an op stores.
class Saboteur final : public Observer {
 public:
  explicit Saboteur(std::uint32_t line) : line_(line) {}

  void step_ran(const Flush& flush, int step, std::int64_t /*start*/, std::int64_t /*end*/) override {
    for (const Allocation& allocation : flush.plan.steps[step].allocations) {
      if (flush.graph.ops[flush.plan.owners[allocation.op]].site.line != line_) continue;
      const float wrong = 1000;
      flush.executor.upload(*flush.frame.slots[allocation.op].buffer, std::as_bytes(std::span(&wrong, 1)));
    }
  }

 private:
  std::uint32_t line_;
};

/// Gives another number at each run.
const CustomOp& fickle() {
  static const CustomOp op("fickle", [](const CustomCall& call) {
    static float runs = 0;
    std::fill_n(static_cast<float*>(call.result.data), call.result.shape.elements(), ++runs);
  });
  return op;
}

}  // namespace

TEST_CASE("the NaN check names the op, the line, the scope and the numbers") {
  const Checking checking(set_check_nan);
  const Tensor x = from_vector<float>({1, 2, -3, 4, 5, 6}, {2, 3});
  fused_and_unfused([&] {
    const NameScope scope("loss");
    check_blames(
        sum(tanh(log(x, line(7))) * 2),
        "log: made the first NaN: log(-3) is nan, at [0, 2] of float32[2, 3], in loss (at model.cpp:7)");
  });
  check_blames(log(x.mT()), "at [2, 0] of float32[3, 2]");
  check_values(sum(x), {15});
}

TEST_CASE("the NaN check blames an overflow for the NaN that it leads to") {
  const Checking checking(set_check_nan);
  const Tensor weights = exp(ramp({4, 8}) * 100, line(3));
  check_blames(weights / sum(weights, -1, true), "exp: made the first infinity");
  check_blames(astype(ramp({4}) * 1e6, DType::Float16, line(4)),
               "is inf, at [0] of float16[4] (at model.cpp:4)");
  check_blames(sum(ramp({64}) * 1e38), "its reduce add is inf");
}

TEST_CASE("the NaN check follows elements through every kind of op") {
  const Checking checking(set_check_nan);
  Tensors inputs = assorted_inputs();
  const Tensor sound = inputs[1];
  for (const int result : {0, 1}) {
    inputs[1] = sqrt(sound - 0.5, line(9));
    check_blames(assorted_ops(inputs)[result], "(at model.cpp:9)");
  }
}

TEST_CASE("the NaN check lets masks and dropped values pass") {
  const Checking checking(set_check_nan);
  const Tensor x = ramp({4, 4});
  const Tensor mask = stored(where(x > 0.9, -kInfinity, 0 * x));
  eval(-(x + mask), nn::softmax(x + mask), where(x > 0.5, log(x - 0.5), -kInfinity), nn::sigmoid(x * -1000));
  eval(nn::attention(x, x, x, {.causal = true}));

  // Only what reaches the result is blamed, though `log` comes first and a mask is beside it.
  const Tensor dropped = where(x > 0.5, log(x - 0.5, line(1)), mask);
  check_blames(dropped + exp(x * 120, line(2)), "(at model.cpp:2)");
  check_blames(nn::softmax(x - kInfinity, -1, line(3)), "softmax: made the first NaN: subtract(-inf, -inf)");
}

TEST_CASE("the NaN check names where a NaN was brought in") {
  const Checking checking(set_check_nan);
  const Tensor given = from_vector<float>({1, std::numeric_limits<float>::quiet_NaN()}, {2});
  check_blames(given + 1, "from_vector: made the first NaN: its result is nan, at [1]");
}

TEST_CASE("the checks see an input as it was before a kernel wrote over it") {
  const Checking nan(set_check_nan);
  const Checking fusion(set_check_fusion);
  Tensor x = from_vector<float>({4, 1}, {2});
  x = x - 2;
  check_values(x, {2, -1});
  x = sqrt(x);
  check_blames(x, "sqrt(-1) is nan");
}

TEST_CASE("the checks cover captured functions") {
  const auto step = capture([](const Tensor& x) { return log(x, line(5)) + random::uniform(0, 1, {4}); });
  eval(step(ramp({4})));
  const Checking nan(set_check_nan);
  const Checking fusion(set_check_fusion);
  eval(step(ramp({4})));
  check_blames(step(stored(-ramp({4}))), "(at model.cpp:5)");
}

TEST_CASE("the fusion check passes what is right") {
  const Checking checking(set_check_fusion);
  eval(assorted_ops(assorted_inputs()));
  const Tensor x = ramp({33, 700});
  eval(nn::softmax(matmul(x, x.mT()) * 0.01), sum(x.mT() * 3, 0), astype(mean(x, 1), DType::BFloat16));
}

TEST_CASE("the fusion check names the first op that differs, and not those that follow") {
  const auto saboteur = std::make_shared<Saboteur>(2);
  add_observer(saboteur);
  const Checking checking(set_check_fusion);
  const Tensor x = ramp({4, 8});
  const Tensor result = sum(sort(tanh(exp(x, line(1)), line(2))) * 2, -1);
  check_blames(result, "tanh: it is the first op at which fused and unfused disagree");
  check_blames(result, "is 1000 fused and 0.77");
  remove_observer(*saboteur);
}

TEST_CASE("the fusion check knows how a value between two kernels is laid out") {
  const Tensor image = ramp({1, 3, 12, 12});
  const Tensor first = ramp({64, 3, 3, 3});
  const Tensor second = ramp({64, 64, 3, 3});
  const auto saboteur = std::make_shared<Saboteur>(2);
  add_observer(saboteur);
  const Checking checking(set_check_fusion);
  const Tensor result = sort(sqrt(nn::conv2d(nn::relu(nn::conv2d(image, first)), second), line(2)));
  check_blames(result, "(at model.cpp:2)");
  remove_observer(*saboteur);
}

TEST_CASE("the fusion check names a custom op that does not repeat itself", "[cpu]") {
  const Checking checking(set_check_fusion);
  check_blames(exp(fickle()({sin(ramp({4}))}, {4}, DType::Float32, line(6))), "(at model.cpp:6)");
}

TEST_CASE("compare counts what each way launches, moves and holds") {
  const auto chain = [](const Tensors& in) { return exp(in[0]) * in[1] + in[0]; };
  const Comparison result = compare(chain, {ramp({1024}), ramp({1024})}, {.seconds = 0});
  CHECK(result.identical);
  CHECK(result.fused.launches == 1);
  CHECK(result.unfused.launches == 3);
  CHECK(result.fused.bytes_moved == 3 * 4096);
  CHECK(result.unfused.bytes_moved == 8 * 4096);
  CHECK(result.fused.bytes_peak == 4096);
  CHECK(result.fused.runs == 5);
  CHECK(result.fused.warm_low_seconds <= result.fused.warm_seconds);
  CHECK(result.fused.warm_seconds <= result.fused.warm_high_seconds);
  check_has(result.text(), "results: identical");
}

TEST_CASE("compare gives both ways the same random numbers") {
  CHECK(compare([](const Tensors&) { return random::normal(0, 1, {64}); }, {}, {.seconds = 0}).identical);
}

TEST_CASE("compare reports results that differ by more than the tolerance") {
  const auto unsteady = [](const Tensors& in) {
    return Tensors{in[0] * 2, in[0] + (fusion_enabled() ? 0.01 : 0)};
  };
  const Comparison strict = compare(unsteady, {ramp({4})}, {.seconds = 0});
  CHECK_FALSE(strict.agree);
  check_has(strict.disagreement, "result 1 is ");
  const Comparison lax = compare(unsteady, {ramp({4})}, {.seconds = 0, .tolerance = 0.1});
  CHECK(lax.agree);
  CHECK_FALSE(lax.identical);
  const auto half_nan = [](const Tensors& in) { return sqrt(in[0] - (fusion_enabled() ? 0 : 1)); };
  CHECK_FALSE(compare(half_nan, {ramp({4})}, {.seconds = 0, .tolerance = 1e9}).agree);
}

TEST_CASE("compare leaves fusion as it was, whatever is thrown") {
  const auto fails_unfused = [](const Tensors& in) { return reshape(in[0], {fusion_enabled() ? 4 : 5}); };
  check_error([&] { compare(fails_unfused, {ramp({4})}); }, ErrorKind::Value, "reshape");
  CHECK(fusion_enabled());
  check_error([&] { compare([](const Tensors&) { return Tensors(); }, {}); }, ErrorKind::Value, "no tensor");
}

TEST_CASE("a profile's flush runs again as the same kernels, writes in place included") {
  const Tensors inputs = assorted_inputs();
  Tensor cache = ramp({64, 8});
  const Profile profile;
  const Stats original = stats_during([&] {
    Tensors results = assorted_ops(inputs);
    slice_assign(cache, {Slice{2, 8}}, inputs[0]);
    results.push_back(cache);
    eval(results);
  });
  profile.stop();
  Comparison again;
  CHECK(stats_during([&] { again = compare(profile, -1, /*seed=*/1, {.seconds = 0}); }).kernels_launched > 0);
  CHECK(again.agree);
  CHECK(again.fused.launches == original.kernels_launched);
  CHECK(again.fused.bytes_moved == original.bytes_moved);
  CHECK(again.fused.kernels_compiled + again.fused.kernels_loaded == 0);
}

}  // namespace tarry::testing
