// Custom ops with several results, attributes and effects. Each has a function for the CPU and one for CUDA.

#include <atomic>
#include <mutex>
#include <numeric>
#include <thread>

#include <tarry/tarry.h>

#include "runtime/cuda/driver.h"
#include "runtime/cuda/staging.h"
#include "tests/inspect/support.h"

namespace tarry::testing {
namespace {

/// Gives `use` the elements in the host's memory, and then stores them if they are a result's.
void on_host(const MemoryView& view, bool is_result, void* cuda_stream, const auto& use) {
  const auto count = static_cast<std::size_t>(view.shape.elements());
  if (view.device == Device::cpu() || count == 0)
    return use(std::span(static_cast<float*>(view.data), count));
  std::byte* const pinned = cuda::allocate_pinned(4 * view.shape.elements());
  const auto copy = [&](void* to, const void* from) {
    auto* const stream = static_cast<cuda::StreamHandle>(cuda_stream);
    cuda::driver().cuMemcpyAsync(cuda::address_of(to), cuda::address_of(from), 4 * count, stream);
    cuda::driver().cuStreamSynchronize(stream);
  };
  if (!is_result) copy(pinned, view.data);
  use(std::span(reinterpret_cast<float*>(pinned), count));
  if (is_result) copy(view.data, pinned);
  cuda::driver().cuMemFreeHost(pinned);
}

/// The total of the operands at each run of `tally`, since the last look.
class Log {
 public:
  static void add(double total) {
    const std::lock_guard lock(mutex_);
    totals_.push_back(total);
  }
  static Values take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(totals_, {});
  }

 private:
  static inline std::mutex mutex_;
  static inline Values totals_;
};

/// Logs the total of its operands, and fills result `k` with that plus `k`. It fails on a total of 13.
Tensors tally(List<Tensor> operands, List<Shape> shapes, CallOptions options = {}) {
  const auto run = [](const CustomCall& call) {
    float total = 0;
    for (const MemoryView& operand : call.operands) {
      on_host(operand, /*is_result=*/false, call.cuda_stream,
              [&](std::span<float> floats) { total = std::accumulate(floats.begin(), floats.end(), total); });
    }
    if (total == 13) throw std::domain_error("it is unlucky");
    Log::add(total);
    for (const MemoryView& result : call.results) {
      on_host(result, /*is_result=*/true, call.cuda_stream,
              [&](std::span<float> floats) { std::ranges::fill(floats, total++); });
    }
  };
  static const CustomOp op("tally", run, run);
  std::vector<TensorType> types;
  for (const Shape& shape : shapes) types.push_back({shape, DType::Float32});
  return op.call(operands, types, std::move(options));
}

Tensor number(double value) { return stored(full({}, value)); }
void note(const Effect& effect, const Tensor& x) { tally({x}, {}, {.effect = effect}); }
Tensor noted(const Effect& effect, const Tensor& x) { return tally({x}, {Shape{}}, {.effect = effect})[0]; }

/// The quotients and remainders of `x` by an attribute, as a generated kernel on CUDA.
Tensors divide(const Tensor& x, std::int64_t by, std::optional<Effect> effect = {}) {
  const auto on_cpu = [](const CustomCall& call) {
    const std::int64_t divisor = call.attribute<std::int64_t>("by");
    for (std::int64_t place = 0; place < call.result.shape.elements(); ++place) {
      const std::int64_t value = static_cast<const std::int32_t*>(call.operands[0].data)[place];
      static_cast<std::int64_t*>(call.results[0].data)[place] = value / divisor;
      static_cast<std::int8_t*>(call.results[1].data)[place] = static_cast<std::int8_t>(value % divisor);
    }
  };
  const char* const source = R"(
    extern "C" __global__ void divide(const int* x, long long* quotient, signed char* rest, long long by) {
      quotient[threadIdx.x] = x[threadIdx.x] / by;
      rest[threadIdx.x] = x[threadIdx.x] % by;
    })";
  const auto launch = [](const CustomCall& call) -> CudaKernel::Launch {
    return {.block = {call.result.shape.elements(), 1, 1}, .arguments = {call.attribute<std::int64_t>("by")}};
  };
  static const CustomOp op("divide", on_cpu, CudaKernel{source, "divide", launch});
  return op.call({x}, {{x.shape(), DType::Int64}, {x.shape(), DType::Int8}},
                 {{{"by", by}}, std::move(effect)});
}

Tensor integers(const Shape& shape) { return reshape(astype(arange(shape.elements()), DType::Int32), shape); }

/// Runs `checks` fused and unfused, each time from an empty log.
void with_log(const std::function<void()>& checks) {
  fused_and_unfused([&] {
    Log::take();
    checks();
  });
}

TEST_CASE("extern call: several results agree with the oracle, on views and among other ops") {
  check_against_oracle([] {
    const Tensors parts = divide(integers({4, 6}).mT() * 5 + 1, 7);
    const Tensors again = divide(astype(flip(parts[1], 0), DType::Int32), 2);
    return Tensors{parts[0] * 7 + parts[1], parts[1].mT(), sum(again[1], 0)};
  });
  check_values(divide(integers({5}), 3)[1], {0, 1, 2, 0, 1});
}

TEST_CASE("extern call: it runs once, whichever results are read first, or dropped") {
  with_log([] {
    for (int dropped = 0; dropped < 7; ++dropped) {
      std::array order{0, 1, 2};
      do {
        Tensors results = tally({number(2) * 2}, {Shape{2}, Shape{3, 2}, Shape{}});
        for (const int place : order)
          results[place] = (dropped >> place & 1) != 0 ? Tensor() : results[place] * 10;
        for (const int place : order) {
          if (results[place].defined()) check_values(results[place], {10.0 * (4 + place)});
        }
        CHECK(Log::take() == Values{4});
      } while (std::ranges::next_permutation(order).found);
    }
  });
}

TEST_CASE("extern call: one whose results are all dropped does not run, and leaves nothing") {
  with_log([] {
    const Stats moved = stats_during([] {
      tally({number(1)}, {Shape{9}, Shape{9}});
      CHECK(Stream::current().pending_ops() == 0);
      eval(tally({number(2)}, {Shape{900}, Shape{900}, Shape{900}})[1]);
    });
    CHECK(moved.bytes_live == 0);
    CHECK(Log::take() == Values{2});
  });
}

TEST_CASE("extern call: it takes any number of operands, and any tensor may be empty") {
  with_log([] {
    check_values(tally({}, {Shape{2}, Shape{2}})[1], {1});
    check_values(tally(Tensors(300, number(1) + 1), {Shape{}})[0], {600});
    const Tensors results =
        tally({zeros({0, 2}), number(5), zeros({0})}, {Shape{0}, Shape{2}, Shape{3, 0}, Shape{}});
    CHECK(results[2].shape() == Shape{3, 0});
    check_values(results[1], {6});
    check_values(results[3], {8});
    eval(tally({number(1)}, {Shape{0}}));
    CHECK(Log::take() == Values{0, 600, 5});

    const Effect effect;
    tally({zeros({0})}, {Shape{0}}, {.effect = effect});
    tally({}, {}, {.effect = effect});
    effect.wait();
    CHECK(Log::take() == Values{0, 0});
  });
}

TEST_CASE("extern call: a plan is reused only for the same attributes") {
  const auto plans_for = [](Attribute::Value value, const char* name = "x") {
    const Tensor x = number(1);
    return stats_during([&] { eval(tally({x}, {Shape{}}, {{{name, value}}})); }).plans_built;
  };
  using Ints = std::vector<std::int64_t>;
  const std::vector<Attribute::Value> distinct{true, 1, 1.0, 0.0, -0.0, "1", "", Ints{}, Ints{1}, Ints{1, 0}};
  for (const Attribute::Value& value : distinct) CHECK(plans_for(value) == 1);
  for (const Attribute::Value& value : distinct) CHECK(plans_for(value) == 0);
  CHECK(plans_for(1, "y") == 1);
  for (const std::int64_t by : {2, 3, 2})
    check_values(divide(full({2}, 7, DType::Int32), by)[0], {by == 2 ? 3.0 : 2.0});
  check_error([] { tally({}, {}, {{{"x", 1}, {"x", 2}}}); }, ErrorKind::Value, "'x' twice");
}

TEST_CASE("extern call: a missing attribute, or one of another type, fails the results", "[cpu]") {
  const CustomOp op("needy", [](const CustomCall& call) { call.attribute<double>("rate"); });
  const TensorType type{{1}, DType::Int8};
  check_error([&] { eval(op.call({}, {type})); }, ErrorKind::Value, "needy: it needs the attribute 'rate'");
  check_error([&] { eval(op.call({}, {type}, {{{"rate", 1}}})); }, ErrorKind::Type, "another type");
}

TEST_CASE("extern call: a failure reaches every result, and nothing else") {
  with_log([] {
    const Tensors thrown = tally({number(13)}, {Shape{2}, Shape{2}, Shape{2}});
    const Tensor good = number(1) + 1;
    check_error([&] { eval(thrown[1], good); }, ErrorKind::Value, "tally: it is unlucky");
    check_values(good, {2});
    const Tensors starved = tally({good, good, good, thrown[2]}, {Shape{2}, Shape{2}});
    for (const Tensor& result : {thrown[0], thrown[2], starved[1], starved[0]})
      check_error([&] { eval(result); }, ErrorKind::Value, "unlucky");
    CHECK(Log::take().empty());

    const Tensors misled = tally({take(ones({3}), arange(2) + 2)}, {Shape{2}, Shape{2}});
    for (const Tensor& result : misled) check_error([&] { eval(result); }, ErrorKind::Index, "index 3");
  });
}

TEST_CASE("extern call: no gradient is dropped silently, and gradients flow around it") {
  const Tensor leaf = asarray({1.0, 2.0}, {}, default_device(), /*requires_grad=*/true);
  check_error([&] { tally({leaf}, {Shape{}, Shape{}}); }, ErrorKind::Value, "no gradient");
  const Tensors results = tally({detach(leaf)}, {Shape{}, Shape{}});
  sum(leaf * results[1]).backward();
  check_values(leaf.grad(), {4});
}

TEST_CASE("extern call: threads that read and drop its results at once run it once") {
  Log::take();
  for (int round = 0; round < 50; ++round) {
    Tensors results = tally({number(1)}, {Shape{2}, Shape{2}, Shape{2}, Shape{2}});
    std::atomic<int> right = 0;
    std::vector<std::jthread> threads;
    for (int place = 0; place < 4; ++place) {
      threads.emplace_back([&, place, result = std::move(results[place])]() mutable {
        if (place % 2 == round % 2) return void(result = {});
        right += values(result) == Values(2, 1 + place) ? 1 : 0;
      });
    }
    threads.clear();
    CHECK(right == 2);
    CHECK(Log::take() == Values{1});
  }
}

TEST_CASE("effect: calls run once each in order, though alike, dropped or read backwards") {
  with_log([] {
    const Effect effect;
    const Tensor one = number(1);
    const Tensor two = number(2);
    const Tensor first = noted(effect, one);
    note(effect, two);
    note(effect, two);
    noted(effect, one * 3);
    const Tensor last = noted(effect, two * 2);
    CHECK(Log::take().empty());
    check_values(last, {4});
    check_values(first, {1});
    effect.wait();
    CHECK(Log::take() == Values{1, 2, 2, 3, 4});
  });
}

TEST_CASE("effect: any flush of the stream runs the calls, even once the token is gone") {
  with_log([] {
    const Tensor one = number(1);
    const Stats moved = stats_during([&] {
      note(Effect(), one);
      Stream::current().synchronize();
      CHECK(Log::take() == Values{1});
      note(Effect(), one + 1);
      check_values(one * 5, {5});
      CHECK(Log::take() == Values{2});
    });
    CHECK(moved.bytes_live == 0);
    CHECK(Stream::current().pending_ops() == 0);
  });
}

TEST_CASE("effect: a long loop flushes at the queue's bounds, in order") {
  const SettingsGuard guard;
  set_queue_limits({.ops = 16, .bytes = queue_limits().bytes});
  Log::take();
  const Effect effect;
  Values expected(60);
  std::iota(expected.begin(), expected.end(), 20);
  Tensor x = number(19);
  for (std::size_t step = 0; step < expected.size(); ++step) x = noted(effect, x + 1);
  CHECK(Stream::current().pending_ops() <= 20);
  effect.wait();
  CHECK(Log::take() == expected);
}

TEST_CASE("effect: the order holds across streams, devices and threads") {
  Log::take();
  const Effect effect;
  for (int step = 1; step <= 4; ++step) {
    const StreamScope scope(Stream(step == 3 ? Device::cpu() : default_device()));
    note(effect, full({}, 1.0 * step));
  }
  effect.wait();
  CHECK(Log::take() == Values{1, 2, 3, 4});

  std::vector<std::jthread> threads;
  for (const double start : {100, 200, 300}) {
    threads.emplace_back([&, start, device = default_device()] {
      for (int step = 0; step < 30; ++step) note(effect, full({}, start + step, DType::Float32, device));
    });
  }
  threads.clear();
  effect.wait();
  Values seen = Log::take();
  CHECK(seen.size() == 90);
  std::ranges::stable_sort(seen, {}, [](double total) { return static_cast<int>(total) / 100; });
  CHECK(std::ranges::adjacent_find(seen, std::greater_equal()) == seen.end());
}

TEST_CASE("effect: after a failure its calls do not run, until a wait has thrown it") {
  with_log([] {
    const Effect effect;
    const Effect other;
    const Tensor one = number(1);
    note(effect, one);
    note(effect, one * 13);
    note(effect, one * 2);
    note(other, one * 3);
    other.wait();
    check_error([&] { eval(noted(effect, one)); }, ErrorKind::Value, "unlucky");
    check_error([&] { effect.wait(); }, ErrorKind::Value, "tally: it is unlucky");
    note(effect, one * 4);
    effect.wait();
    CHECK(Log::take() == Values{1, 3, 4});
  });
}

TEST_CASE("effect: it does not happen on what a bad index gave") {
  with_log([] {
    const Effect effect;
    const Effect other;
    const Tensor table = stored(ones({3}));
    const Tensor bad = take(table, arange(2) + 2);
    note(effect, take(table, arange(2)));
    note(effect, sum(bad));
    note(other, take(table, arange(3)));
    check_error([&] { effect.wait(); }, ErrorKind::Index, "index 3");
    other.wait();
    CHECK(Log::take() == Values{2, 3});
  });
}

TEST_CASE("effect: the checks do not run it again, and what they find does not stop it") {
  for (const auto set_check : {set_check_nan, set_check_fusion}) {
    const Tensor x = number(2);
    Log::take();
    set_check(true);
    const std::shared_ptr<void> turns_it_off(nullptr, [&](void*) { set_check(false); });
    const Effect effect;
    const Tensors results = tally({x * 2}, {Shape{2}, Shape{}}, {.effect = effect});
    const Tensor bad = log(-results[1]);
    note(effect, isnan(bad) * x);
    if (set_check == set_check_nan) {
      check_error([&] { eval(bad); }, ErrorKind::Value, "log(-5) is nan");
    } else {
      eval(bad);
    }
    check_values(results[0], {4});
    note(effect, x * 3);
    effect.wait();
    CHECK(Log::take() == Values{4, 2, 6});
  }
}

TEST_CASE("extern call: the checks follow each of its results") {
  const Tensor x = number(-1);
  const std::shared_ptr<void> turns_them_off(nullptr, [](void*) {
    set_check_nan(false);
    set_check_fusion(false);
  });
  set_check_fusion(true);
  check_values(tally({x, x, x, x * 2}, {Shape{2}, Shape{3}, Shape{2}})[1] + 1, {-3});
  set_check_fusion(false);
  set_check_nan(true);
  const Tensor second = tally({x, x, x, log(x)}, {Shape{2}, Shape{3}})[1];
  check_error([&] { eval(second); }, ErrorKind::Value, "log(-1) is nan");
}

TEST_CASE("extern call: reports show it, and a profile runs it again unless it has an effect") {
  const Effect effect;
  const Tensor x = stored(integers({6}));
  const Tensors parts = divide(x, 4, effect);
  const std::string text = explain(parts[1]).text();
  for (const char* part : {"divide(%0, %1, by=4, effect)", "result(%2)", "token(%2)"}) check_has(text, part);

  const Profile profile;
  effect.wait();
  eval(divide(x, 3)[1] + 1);
  profile.stop();
  check_error([&] { compare(profile, 0, 0, {.seconds = 0}); }, ErrorKind::Value, "it has an effect");
  CHECK(compare(profile, 1, 0, {.seconds = 0}).identical);
}

TEST_CASE("extern call: a replay gives all its results from one run") {
  with_log([] {
    const auto step = capture([](const Tensor& x) {
      const Tensors results = tally({x + 1, x}, {Shape{2}, Shape{2}, Shape{2}});
      return std::tuple(results[2] * 2, results[1]);
    });
    for (const double start : {1, 2, 3}) {
      const auto [last, middle] = step(number(start));
      check_values(last, {4 * start + 6});
      check_values(middle, {2 * start + 2});
    }
    CHECK(Log::take() == Values{3, 5, 7});
  });
}

TEST_CASE("effect: each replay repeats it, in order with the calls outside") {
  with_log([] {
    const Effect effect;
    const Effect other;
    int recordings = 0;
    const auto step = capture([&](const Tensor& x) {
      ++recordings;
      note(effect, x);
      note(other, x * 100);
      note(effect, x);
      note(Effect(), -x);
      return x + 1;
    });
    for (const double start : {1, 2, 3}) {
      const Tensor x = number(start);
      note(effect, x * 10);
      step(x);
      note(effect, x * 20);
      effect.wait();
      CHECK(Log::take() == Values{10 * start, start, 100 * start, start, -start, 20 * start});
    }
    CHECK(recordings == 1);

    check_values(step(number(13)), {14});
    check_error([&] { step(number(1)); }, ErrorKind::Value, "unlucky");
    check_error([&] { effect.wait(); }, ErrorKind::Value, "unlucky");
    Log::take();
    step(number(4));
    CHECK(Log::take() == Values{4, 400, 4, -4});
  });
}

TEST_CASE("effect: it happens once in a captured function that keeps its result, or throws") {
  Log::take();
  const Effect effect;
  Tensors kept;
  const auto keeps = capture([&](const Tensor& x) {
    kept.push_back(noted(effect, x) + 1);
    return x * 2;
  });
  for (const double start : {1, 2, 3, 4, 5}) check_values(keeps(number(start)), {2 * start});
  check_values(stack(kept), {2, 3, 4, 5, 6});
  CHECK(Log::take() == Values{1, 2, 3, 4, 5});

  const auto waits = capture([&](const Tensor& x) {
    note(effect, x);
    effect.wait();
    return x;
  });
  check_error([&] { waits(number(7)); }, ErrorKind::Value, "inside a captured function");
  effect.wait();
  CHECK(Log::take() == Values{7});
}

}  // namespace
}  // namespace tarry::testing
