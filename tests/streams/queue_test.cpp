#include <bit>
#include <stdexcept>

#include "streams/observer.h"
#include "streams/record_call.h"
#include "tarry/memory.h"
#include "tarry/tarry.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

std::size_t pending() { return Stream::current().pending_ops(); }

TEST_CASE("nothing runs before a read, and a value is computed once") {
  const Tensor x = sample({30, 20});
  Tensor y;
  const Stats recording = stats_during([&] { y = sum(exp(x * 0.5) + 1, 1); });
  CHECK(recording.kernels_launched == 0);
  CHECK(recording.allocations == 0);
  CHECK(y.shape() == Shape{30});
  CHECK(kernels_for(y) == 1);
  CHECK(stats_during([&] { values(y); }).flushes == 0);
  CHECK(pending() == 0);
}

TEST_CASE("a read runs only what it needs, and a dropped tensor never runs") {
  const Tensor x = sample({50});
  Tensor other = exp(x);
  CHECK(stats_during([&] { eval(x + 1); }).allocations == 1);
  CHECK(pending() == 1);
  other = {};
  CHECK(pending() == 0);
}

TEST_CASE("synchronize computes what is held") {
  const Tensor x = sample({50});
  const Tensor y = exp(x) + 1;
  CHECK(stats_during([] { Stream::current().synchronize(); }).allocations == 1);
  CHECK(kernels_for(y) == 0);
}

TEST_CASE("a named intermediate is stored only if that is cheaper") {
  const Tensor x = sample({64, 64});
  const Tensor cheap = x + 1;
  CHECK(stats_during([&] { eval(cheap * 2); }).allocations == 1);
  CHECK(kernels_for(cheap) == 1);

  const Tensor folded = sum(x, 1, true);
  eval(x - folded);
  CHECK(kernels_for(folded) == 0);
}

TEST_CASE("a constant may be a result, also of a replay") {
  check_values(stored(full({5}, 3.0)), {3});
  const auto constant = capture([](const Tensor& x) { return full(x.shape(), 7.0); });
  for (int call = 0; call < 3; ++call) check_values(constant(sample({5})), {7});
}

TEST_CASE("a loop-carried value is stored") {
  Tensor state = stored(zeros({100}));
  for (int step = 1; step <= 50; ++step) {
    state = state + 1;
    check_values(sum(state), {100.0 * step});
    CHECK(pending() == 0);
  }
}

TEST_CASE("a view of a computed tensor costs no kernel and no memory") {
  const Tensor x = sample({6, 8});
  const Stats moved =
      stats_during([&] { eval(x.mT(), flip(x), x[{Slice{1, 5, 2}, 3}], reshape(x, {4, 12})); });
  CHECK(moved.kernels_launched == 0);
  CHECK(moved.allocations == 0);
}

TEST_CASE("a dying input is overwritten, and a held one is not") {
  Tensor x = stored(ones({1000}));
  const auto step = [&] {
    x = x * 2 + 1;
    eval(x);
  };
  CHECK(stats_during(step).allocations == 0);
  const Tensor old = stored(x[Slice{0, 10}]);
  CHECK(stats_during(step).allocations == 1);
  check_values(old, {3});
  check_values(x, {7});
}

TEST_CASE("a region update touches only its region, unless the old version is held") {
  Tensor cache = stored(zeros({1000, 64}));
  const Tensor row = sample({64});
  const auto write = [&](std::int64_t place) {
    return stats_during([&] {
      slice_assign(cache, place, row * 2);
      eval(cache);
    });
  };
  const Stats in_place = write(5);
  CHECK(in_place.allocations == 0);
  CHECK(in_place.copies_forced == 0);
  CHECK(in_place.bytes_moved <= 4 * 64 * 4);
  CHECK(write(6).plans_built == 0);

  const Tensor before = cache;
  CHECK(write(7).copies_forced == 1);
  check_values(before[7], {0});
  check_values(cache[7], values(row * 2));
}

TEST_CASE("borrowed memory is never written, and is released with no lock held", "[cpu]") {
  std::vector<float> host(100, 1);
  std::size_t pending_at_release = 99;
  Tensor x = borrow({host.data(), DType::Float32, {100}}, [&] { pending_at_release = pending(); });
  slice_assign(x, 0, 5);
  x = x + 1;
  check_values(sum(x), {204});
  CHECK(host == std::vector<float>(100, 1));
  CHECK(pending_at_release < 99);
}

TEST_CASE("intermediates are freed as a plan runs, and a warm loop takes nothing from the system") {
  const Tensor weights = sample({128, 128}, DType::Float32, {-0.1, 0.1});
  const Tensor start = sample({128, 128});
  const auto layers = [&] {
    Tensor x = start;
    for (int layer = 0; layer < 20; ++layer) x = tanh(matmul(x, weights));
    eval(x);
  };
  layers();
  layers();
  const Stats warm = stats_during(layers);
  CHECK(warm.bytes_peak <= 6 * 128 * 128 * 4);
  CHECK(warm.bytes_live == 0);
  CHECK(warm.system_allocations == 0);
  CHECK(warm.plans_built == 0);
}

TEST_CASE("an intermediate takes a larger free buffer, and a result does not", "[cpu]") {
  const SettingsGuard guard;
  constexpr std::int64_t kBytes = 1 << 20;
  const Tensor x = sample({512, 512});
  const auto new_buffers_with_a_larger_one_free = [&](const std::function<Tensor()>& build) {
    trim_memory();
    eval(concat({x, x}));
    Tensor result;
    const Stats used = stats_during([&] { eval(result = build()); });
    CHECK(used.bytes_live == kBytes);
    CHECK(used.bytes_peak < 3 * kBytes);
    return (used.bytes_live + used.bytes_pooled) / kBytes;
  };
  const auto two_scans = [&] { return cumulative_sum(cumulative_sum(x, 0), 1); };
  const auto result_overwrites_scan = [&] {
    const Tensor sums = cumulative_sum(x, 0);
    return sums - max(sums);
  };
  CHECK(new_buffers_with_a_larger_one_free(two_scans) == 1);
  CHECK(new_buffers_with_a_larger_one_free(result_overwrites_scan) == 1);
  set_memory_limit(1 << 30);
  CHECK(new_buffers_with_a_larger_one_free(two_scans) == 2);
}

TEST_CASE("a queue flushes at its bound on ops, at the same places for any size") {
  const SettingsGuard guard;
  set_queue_limits({.ops = 50});
  const auto loop = [](std::int64_t size) {
    Tensor x = stored(zeros({size}));
    return stats_during([&] {
      for (int step = 0; step < 1000; ++step) {
        x = x + 1;
        REQUIRE(pending() <= 50);
      }
      check_values(x, {1000});
    });
  };
  CHECK(loop(300).flushes == 20);
  CHECK(loop(411).plans_built == 0);
}

TEST_CASE("an index out of range fails only what depends on it, even within one kernel") {
  fused_and_unfused([] {
    const Tensor x = stored(ones({4}));
    const Tensor bad = take(x, asarray({0, 1, -5, 3})) + x;
    const Tensor good = x + x;
    check_error([&] { eval(bad, good); }, ErrorKind::Index, "index -5");
    check_values(good, {2});
    check_error([&] { values(bad[0]); }, ErrorKind::Index, "size 4");
    check_error([&] { values(scatter(x, asarray({4}), 1.0)); }, ErrorKind::Index, "scatter");
    check_values(x, {1});
  });
}

TEST_CASE("a launch that fails gives an error, and never stale memory") {
  struct Refusal final : ExternFunction {
    Refusal() : ExternFunction("refusal") {}
    void run(Executor& /*executor*/, const ExternArguments& /*arguments*/) const override {
      throw Error(ErrorKind::Device, "the launch was refused");
    }
  };
  static const Refusal refusal;
  fused_and_unfused([] {
    const Stats moved = stats_during([] {
      const Tensor x = ones({8}) + 1;
      const Tensor bad =
          record_call(refusal, {&x, 1}, TensorType{{8}, DType::Float32}, {}, CallSite().named("refused")) + x;
      const Tensor good = x * 2;
      for (int read = 0; read < 2; ++read)
        check_error([&] { eval(bad, good); }, ErrorKind::Device, "launch was refused");
      check_values(good, {4});
    });
    CHECK(moved.bytes_live == 0);
  });
}

TEST_CASE("a result too large for memory is an error at its read") {
  const Tensor huge = ones({1 << 26, 1 << 26}) + 1;
  const Tensor small = ones({3}) + 1;
  check_error([&] { eval(huge, small); }, ErrorKind::Memory, "queue_test.cpp");
  check_values(small, {2});
}

TEST_CASE("using a tensor on another stream submits its producer") {
  const Tensor x = sample({10}) + 1;
  const Stream first = Stream::current();
  const StreamScope scope((Stream()));
  const Tensor y = x * 2;
  CHECK(first.pending_ops() == 0);
  CHECK(pending() == 1);
}

TEST_CASE("an observer sees each flush and each step") {
  struct Diary final : Observer {
    void flush_started(const Flush& flush) override {
      text += flush.cause == FlushCause::Read ? "(read " : "(eval ";
    }
    void step_ran(const Flush& /*flush*/, int step, std::int64_t start, std::int64_t end) override {
      text += start <= end ? std::to_string(step) : "?";
    }
    void flush_finished(const Flush& /*flush*/) override { text += ")"; }
    std::string text;
  };
  const auto diary = std::make_shared<Diary>();
  const Tensor x = sample({10});
  add_observer(diary);
  fused_and_unfused([&] { fusion_enabled() ? eval(x * 2 + 1) : static_cast<void>(values(x * 2 + 1)); });
  remove_observer(*diary);
  eval(x + 1);
  CHECK(diary->text == "(eval 0)(read 01)");
}

}  // namespace
}  // namespace tarry::testing
