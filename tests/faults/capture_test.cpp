// A captured function gives what the plain one gives.

#include <thread>

#include "tests/faults/common.h"

namespace tarry::testing {
namespace {

FAULT_TEST("a captured function reads an argument by its strides") {
  const auto absolute = capture([](const Tensor& x) { return abs(x); });
  const Tensor x = stored(reshape(floats({0, 1, 2, 3}), {2, 2}));
  for (int call = 0; call < 2; ++call) {
    check_values(absolute(x), {0, 1, 2, 3});
    check_values(absolute(x.mT()), {0, 2, 1, 3});
    check_values(absolute(flip(x)), {3, 2, 1, 0});
    check_values(absolute(x[{Slice{}, 1}]), {1, 3});
  }
  const auto total = capture([](const Tensor& given) { return sum(given); });
  check_values(total(broadcast_to(stored(ones({100})), {2000, 100})), {2e5});
}

FAULT_TEST("a tensor that a captured function closes over is read at each call") {
  Tensor w = floats({1, 2});
  int calls = 0;
  const auto scale = capture([&](const Tensor& x) { return ++calls, x * w; });
  const Tensor two = floats({2});
  check_values(scale(two), {2, 4});
  w += 4;
  check_values(scale(two), {10, 12});
  w = floats({7, 8});
  check_values(scale(two), {14, 16});
  slice_assign(w, 0, -1);
  check_values(scale(two), {-2, 16});
  CHECK(calls == 1);

  w = flip(w);
  check_values(scale(two), {16, -2});
  w = floats({1, 2, 3});
  check_values(scale(two), {2, 4, 6});
}

FAULT_TEST("closed-over tensors may start as one value, move, or be undefined") {
  Tensors weights(2, floats({1}));
  Tensor bias;
  const auto f = capture([&] {
    const Tensor difference = weights[0] - weights[1];
    return bias.defined() ? difference + bias : difference;
  });
  check_values(f(), {0});
  weights[0] += 2;
  check_values(f(), {2});
  std::swap(weights[0], weights[1]);
  check_values(f(), {-2});
  weights = {floats({9}), floats({1}), floats({0})};
  check_values(f(), {8});
  bias = floats({100});
  check_values(f(), {108});
}

TEST_CASE("a captured function keeps no tensor that its caller has dropped") {
  auto w = std::make_unique<Tensor>(stored(ones({1 << 16})));
  const auto f = capture([&] { return sum(*w); });
  check_values(f(), {1 << 16});
  const std::int64_t before = stats().bytes_live;
  w.reset();
  CHECK(before - stats().bytes_live >= 4 << 16);
}

TEST_CASE("a captured function that does what a replay cannot runs each time, and says why") {
  Tensor a = floats({1});
  Tensor b = floats({2});
  const auto swap = capture([&] {
    const Tensor first = a;
    a = b;
    b = first;
    return a * 1;
  });
  const auto branch = capture([&] { return a.item<float>() > 1 ? b + 10 : b + 20; });
  for (int call = 0; call < 6; ++call) {
    check_values(swap(), {call % 2 == 0 ? 2.0 : 1.0});
    check_values(branch(), {call % 2 == 0 ? 11.0 : 22.0});
  }
  CHECK_THAT(explain(swap).text(), Catch::Contains("writes a tensor outside itself"));
  const Tensor result = branch();
  CHECK_THAT(explain(result).text(), Catch::Contains("reads back a tensor"));
}

TEST_CASE("a recording made without gradients does not serve a call with them") {
  Tensor w = floats({2});
  w.set_requires_grad();
  const auto f = capture([&](const Tensor& x) { return x * w; });
  {
    const no_grad scope;
    check_values(f(floats({3})), {6});
  }
  f(floats({3})).backward();
  check_values(w.grad(), {3});
}

TEST_CASE("a generator that a captured function makes or seeds gives the same values at each call") {
  const auto plain = [](std::uint64_t seed) {
    return random::uniform(0, 1, {3}, {.generator = random::Generator(seed)});
  };
  const auto made = capture(plain);
  const random::Generator outside(0);
  const auto seeded = capture([&](std::uint64_t seed) {
    outside.seed(seed);
    return random::uniform(0, 1, {3}, {.generator = outside});
  });
  for (int call = 0; call < 5; ++call) {
    check_values(made(7U), values(plain(7)));
    check_values(seeded(7U), values(plain(7)));
  }
}

TEST_CASE("a captured function assigns under an empty mask") {
  const auto clear = capture([](Tensor x, const Tensor& mask) {
    slice_assign(x, mask, 0);
    return x;
  });
  CHECK(clear(zeros({0, 3}), zeros({0}, DType::Bool)).shape() == Shape{0, 3});
}

TEST_CASE("threads record and replay one function over one closed-over tensor") {
  const Tensor w = floats({1, 2});
  const Device device = default_device();
  const auto f = capture([&](const Tensor& x) { return sum(x * w); });
  std::vector<double> totals(4);
  {
    std::vector<std::jthread> threads;
    for (double& total : totals) {
      threads.emplace_back([&] {
        for (int call = 0; call < 20; ++call)
          total += f(ones({1 + call % 3, 2}, DType::Float32, device)).item<float>();
      });
    }
  }
  CHECK(totals == std::vector<double>(4, 3 * 39));
}

}  // namespace
}  // namespace tarry::testing
