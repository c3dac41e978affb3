// Ways in which lazy runtimes have run out of time, memory, stack or index bits.

#include <pthread.h>

#include "tests/faults/common.h"

namespace tarry::testing {
namespace {

/// Compiled or loaded from the disk cache, which an earlier run may have filled.
std::int64_t new_kernels(const std::function<void()>& action) {
  const Stats moved = stats_during(action);
  return moved.kernels_compiled + moved.kernels_loaded;
}

void on_small_stack(std::function<void()> action) {
  const Device device = default_device();
  std::function<void()> scoped = [&] {
    const StreamScope scope((Stream(device)));
    action();
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 << 10);
  pthread_t thread{};
  const auto start = [](void* function) -> void* {
    return (*static_cast<std::function<void()>*>(function))(), nullptr;
  };
  REQUIRE(pthread_create(&thread, &attributes, start, &scoped) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

FAULT_TEST("scalars and sizes are not baked into kernels") {
  const Tensor x = stored(ones({1000}));
  eval(x * 0.25 + 0.5);
  CHECK(new_kernels([&] {
          for (int i = 0; i <= 1000; ++i)
            check_values(x * (i / 1000.0) + 0.5, {static_cast<float>(i / 1000.0) + 0.5F});
        }) == 0);
  CHECK(new_kernels([&] {
          for (std::int64_t i = 1; i <= 1000; ++i) check_values(x[Slice{0, i}] * 2, {2});
        }) <= 3);
}

FAULT_TEST("unread state does not pin buffers without limit", "[large]") {
  const std::vector<float> host(1 << 18, 1);
  Tensor total = zeros({1 << 18});
  const Stats moved = stats_during([&] {
    for (int step = 0; step < 5000; ++step) total = total + from_vector(host, {1 << 18});
    check_values(total, {5000});
  });
  CHECK(moved.bytes_peak < 3 * queue_limits().bytes);
}

FAULT_TEST("forward passes with no backward pass leave nothing behind") {
  Tensor weights = stored(ones({512, 512}));
  weights.set_requires_grad();
  const Stats moved = stats_during([&] {
    for (int step = 0; step < 100'000; ++step) matmul(random::uniform(0, 1, {64, 512}), weights);
  });
  CHECK(moved.bytes_peak == 0);
  CHECK(Stream::current().pending_ops() == 0);
}

FAULT_TEST("a chain of a million ops is dropped, read and differentiated on a small stack", "[large]") {
  const auto chain = [](Tensor x) {
    for (int step = 0; step < 1'000'000; ++step) x = x + 1;
    return x;
  };
  Values results;
  on_small_stack([&] {
    Tensor start = floats({0});
    results.push_back(values(chain(start))[0]);
    start.set_requires_grad();
    results.push_back(values(gradients(chain(start), {start})[0])[0]);
    chain(start);
    set_queue_limits({.ops = 1 << 24});
    chain(start);
  });
  CHECK(results == Values{1e6, 1});
}

FAULT_TEST("a kernel is cut before it has too many arguments") {
  constexpr int kCount = 2000;
  Tensors inputs;
  for (int place = 0; place < kCount; ++place)
    inputs.push_back(from_vector(std::vector<float>(16, 1), {4, 4}));
  Tensor of_inputs = zeros({4, 4});
  Tensor of_scalars = inputs[0];
  Tensors outputs;
  for (const Tensor& input : inputs) {
    of_inputs = of_inputs + input.mT();
    of_scalars = of_scalars + std::ssize(outputs);
    outputs.push_back(inputs[0] * std::ssize(outputs));
  }
  check_values(of_inputs, {kCount});
  check_values(of_scalars, {1 + kCount * (kCount - 1) / 2.0});
  eval(outputs);
  for (int place = 0; place < kCount; ++place) check_values(outputs[place], {static_cast<double>(place)});
  check_values(concat(inputs), {1});
}

FAULT_TEST("diamonds do not multiply the work") {
  Tensor a = floats({1});
  Tensor b = floats({0});
  for (int step = 0; step < 200; ++step) {
    const Tensor middle = (a + b) / 2;
    a = (a + middle) / 2;
    b = (b + middle) / 2;
  }
  check_values(concat({a, b}), {0.5}, 1e-6);

  Tensor v = ones({999});
  for (int step = 0; step < 100; ++step) v = (roll(v, {1}) + roll(v, {-1})) / 2;
  check_values(v, {1});

  Tensor stencil = stored(ones({999}));
  for (int step = 0; step < 100; ++step) stencil = (stencil[Slice{1}] + stencil[Slice{0, -1}]) / 2;
  check_values(stencil, {1});
}

FAULT_TEST("offsets may pass 2^31", "[large]") {
  constexpr std::int64_t kLastRow = 1 << 21;
  Tensor t = zeros({kLastRow + 1, 1024}, DType::UInt8);
  slice_assign(t, -1, 7);
  eval(t);
  check_values(t[asarray({kLastRow})], {7});
  check_values(t[-1] + 1, {8});
  check_values(sum(t), {7168});
  check_values(max(t, 0), {7});
  // Unfused, its indices alone would take 16 GB.
  if (fusion_enabled()) check_values(argmax(flatten(t)), {kLastRow * 1024});
  t = t + 1;
  eval(t);
  check_values(t.mT()[{5, Slice{-2}}], {1, 8});
  t = {};
  trim_memory();
}

FAULT_TEST("a batch may be longer than a GPU's grid", "[large]") {
  const Tensor x = stored(ones({70000, 2, 2}));
  check_values(matmul(x, x), {2});
  check_values(nn::softmax(x), {0.5});
  check_values(nn::attention(x, x, x), {1});
}

}  // namespace
}  // namespace tarry::testing
