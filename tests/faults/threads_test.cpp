// Races, deadlocks and hangs that lazy runtimes have shipped.

#include <algorithm>
#include <atomic>
#include <thread>

#include "tests/faults/common.h"
#include "tests/support/process.h"

namespace tarry::testing {
namespace {

constexpr std::int64_t kLong = 100'000;

bool is_all(const Tensor& tensor, double value) {
  return std::ranges::count(values(tensor), value) == tensor.size();
}

/// Runs `body(number)` on each of some threads, and counts those for which it is true.
int count_threads(int count, const std::function<bool(int)>& body) {
  std::atomic<int> passed = 0;
  std::vector<std::thread> threads(count);
  for (int number = 0; number < count; ++number) {
    threads[number] = std::thread([&, number, device = default_device()] {
      const StreamScope scope((Stream(device)));
      passed += body(number) ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  return passed;
}

FAULT_TEST("a drop on another thread frees nothing that is still to be read") {
  Dice dice(1);
  for (int round = 0; round < 50; ++round) {
    Tensor x = stored(ones({kLong}));
    const Tensor y = x * 3;
    const std::array delays{dice.below(200), dice.below(200)};
    CHECK(count_threads(2, [&](int number) {
            std::this_thread::sleep_for(std::chrono::microseconds(delays[number]));
            if (number == 0) return is_all(y, 3);
            x = {};
            return is_all(full({kLong}, 99.0), 99);
          }) == 2);
  }
}

FAULT_TEST("a pending tensor outlives its thread") {
  Tensor w;
  count_threads(1, [&](int) { return (w = arange(4.0) * 2).defined(); });
  CHECK(count_threads(8, [&](int) { return values(w + 1) == Values{1, 3, 5, 7}; }) == 8);
}

FAULT_TEST("the pool does not give memory in flight to another stream") {
  Tensor y = sqrt(flip(stored(ones({kLong}))));
  const Evaluation work = eval_async(y);
  const StreamScope other((Stream()));
  check_values(full({kLong}, 7.0), {7});
  check_values(y, {1});
}

FAULT_TEST("tight bounds do not deadlock two streams") {
  set_queue_limits({.ops = 4, .bytes = 1});
  const Tensor a = ones({8}) + 1;
  Tensor b = a;
  {
    const StreamScope other((Stream()));
    for (int step = 0; step < 10'000; ++step) b = b + 1;
  }
  check_values(b + a, {10004});
}

FAULT_TEST("threads that trade pending tensors neither deadlock nor leak") {
  set_queue_limits({.ops = 7});
  const Stats moved = stats_during([] {
    std::mutex mutex;
    Tensors shared(3, ones({40}));
    CHECK(count_threads(4, [&](int number) {
            Dice dice(number);
            const auto any = [&] { return std::lock_guard(mutex), shared[dice.below(3)]; };
            bool right = true;
            for (int round = 0; round < 1000; ++round) {
              Tensor made = dice.one_in(2) ? flip(any()) : any() * any();
              if (dice.one_in(4)) right &= is_all(made, 1);
              if (dice.one_in(50)) Stream::current().synchronize();
              const std::lock_guard lock(mutex);
              std::swap(shared[dice.below(3)], made);
            }
            return right;
          }) == 4);
  });
  CHECK(moved.bytes_live == 0);
}

FAULT_TEST("threads may share a weight") {
  for (int round = 0; round < 10; ++round) {
    const Tensor weights = stored(ones({96, 160}));
    CHECK(count_threads(4, [&](int) {
            return std::ranges::all_of(std::array{40, 1, 40, 9}, [&](int rows) {
              return is_all(matmul(stored(ones({rows, 96})), weights), 96);
            });
          }) == 4);
  }
}

FAULT_TEST("one thread's backward pass leaves another's graph alone") {
  CHECK(count_threads(8, [](int) {
          Tensor p = stored(ones({256}));
          p.set_requires_grad();
          bool right = true;
          for (int round = 0; round < 1000; ++round)
            right &= is_all(gradients(sum(concat({p, p * 2})), {p})[0], 3);
          return right;
        }) == 8);
}

FAULT_TEST("a forked child computes, whatever its parent's threads were doing", "[cpu]") {
  set_threads(2);
  const auto total = [] { return sum(ones({10'000'000})).item<float>(); };
  REQUIRE(total() == 1e7F);
  const Tensor inherited = ones({3}) + 1;
  std::atomic<bool> done = false;
  std::thread busy([&] {
    while (!done) eval(exp(ones({kLong})) + 1);
  });
  for (int round = 0; round < 10; ++round) {
    CHECK(Child([&] { return total() == 1e7F && is_all(inherited, 2) ? "right" : "wrong"; }).wait() ==
          "right");
  }
  done = true;
  busy.join();
}

}  // namespace
}  // namespace tarry::testing
