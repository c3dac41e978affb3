#include <ctime>

#include "tarry/format.h"
#include "tarry/tarry.h"
#include "tests/allocation/heap.h"
#include "tests/support/harness.h"
#include "tests/support/model_writer.h"

namespace tarry::testing {
namespace {

struct Pattern {
  const char* name;
  /// Records a few more ops. All of `live` is computed in the end.
  void (*extend)(Tensors& live, const Tensor& input);
};

constexpr Pattern kPatterns[] = {
    {"chain", [](Tensors& live, const Tensor& input) { live[0] = live[0] * input + 1; }},
    {"outputs", [](Tensors& live, const Tensor& input) { live.push_back(input * 2 + 1); }},
    {"views", [](Tensors& live, const Tensor& input) { live[0] = flip(live[0].mT(), 0) + input; }},
    {"stencil",
     [](Tensors& live, const Tensor& /*input*/) { live[0] = roll(live[0], {1}, 0) + roll(live[0], {1}, 1); }},
    {"updates", [](Tensors& live, const Tensor& input) { slice_assign(live[0], 3, live[0][2] + input[0]); }},
    {"reshapes", [](Tensors& live,
                    const Tensor& /*input*/) { live[0] = reshape(reshape(live[0], {4, 16}).mT(), {8, 8}); }},
    {"lookups", [](Tensors& live, const Tensor& input) { live[0] = take(live[0], argmax(input, 0), 0); }},
    {"sums", [](Tensors& live, const Tensor& input) { live[0] = input - mean(live[0], 1, true); }},
    {"layers",
     [](Tensors& live, const Tensor& input) { live[0] = nn::softmax(matmul(live[0], input)) + live[0]; }},
};

struct Cost {
  double bytes;
  double microseconds;  ///< Of CPU time, with any compiles.
};

/// What one flush of so many ops costs for each of them, when no plan for it is cached.
Cost planning_cost(const Pattern& pattern, std::size_t ops) {
  const SettingsGuard guard;
  set_queue_limits({.ops = 1 << 24});
  set_threads(1);
  const Tensor input = sample({8, 8});
  Tensors live{input};
  while (Stream::current().pending_ops() < ops) pattern.extend(live, input);
  const std::int64_t bytes = heap.bytes;
  const std::clock_t start = std::clock();
  const Stats moved = stats_during([&] { eval(live); });
  const auto each = [&](std::int64_t total) { return static_cast<double>(total) / static_cast<double>(ops); };
  const Cost cost{each(heap.bytes - bytes), each(std::clock() - start) * 1e6 / CLOCKS_PER_SEC};
  CHECK(moved.plans_built == 1);
  return cost;
}

TEST_CASE("the memory that planning asks for grows linearly with the ops", "[large]") {
  for (const Pattern& pattern : kPatterns) {
    INFO(pattern.name);
    planning_cost(pattern, 900);  // Compiles its kernels.
    const Cost small = planning_cost(pattern, 1000);
    CHECK(planning_cost(pattern, 10'000).bytes < 2 * small.bytes);
  }
}

// Run it twice, so that the kernel cache is warm.
TEST_CASE("print what planning costs for each op", "[.planning]") {
  for (const Pattern& pattern : kPatterns) {
    for (const std::size_t ops : {1'000, 10'000, 100'000}) {
      const Cost cost = planning_cost(pattern, ops);
      fmt::print("{:8} {:7} ops: {:7.1f} us, {:7.0f} bytes\n", pattern.name, ops, cost.microseconds,
                 cost.bytes);
    }
  }
}

TEST_CASE("a steady call of an ONNX model takes no more of the heap for more nodes", "[cpu]") {
  const auto heap_for = [](int nodes) {
    ModelWriter writer;
    writer.input("0", {4});
    for (int node = 0; node < nodes; ++node)
      writer.node("Neg", {std::to_string(node)}, std::to_string(node + 1));
    const onnx::Model model = writer.output(std::to_string(nodes)).load();
    const onnx::Values inputs{{"0", sample({4})}};
    for (int call = 0; call < 2; ++call) model(inputs);
    const std::int64_t before = heap.bytes;
    model(inputs);
    return heap.bytes - before;
  };
  const std::int64_t for_few = heap_for(4);
  CHECK(heap_for(40) <= for_few);
}

}  // namespace
}  // namespace tarry::testing
