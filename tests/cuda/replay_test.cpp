#include <tarry/capture.h>
#include <tarry/tarry.h>

#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/support.h"

namespace tarry::testing {
namespace {

constexpr int kLayers = 12;

/// A kernel or more for each layer, since each needs all of the one before.
Tensor network(Tensor x, const Tensor& weight) {
  for (int layer = 0; layer < kLayers; ++layer) x = tanh(matmul(x, weight) * 0.1);
  return x;
}

TEST_CASE("replays follow their arguments, and leave earlier results alone") {
  // With many rows, the first product goes to cuBLASLt, between two stretches of kernels.
  for (const Shape& shape : {Shape{2, 100}, Shape{120, 100}}) {
    const Tensor weight = sample({100, 100}, DType::Float32, {.low = -1, .high = 1});
    const auto plain = [&](const Tensor& x) {
      return network(mean(matmul(x * network(x[0], weight), weight), 0), weight);
    };
    const auto replayed = capture(plain);
    Tensors arguments;
    Tensors results;
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      arguments.push_back(sample(shape, DType::Float32, {.seed = seed}));
      const StreamScope scope(seed == 2 ? Stream() : Stream::current());
      results.push_back(replayed(arguments.back()));
    }
    for (std::size_t call = 0; call < results.size(); ++call)
      check_values(results[call], values(plain(arguments[call])), 1e-5);
  }
}

TEST_CASE("a replay is one launch of a graph, updated only where addresses moved", "[simulator]") {
  const Tensor weight = sample({40, 40});
  const auto step = capture([&](const Tensor& x) { return network(x, weight); });
  Tensor x = sample({40});
  const auto advance = [&] { x = step(x); };
  for (int warm_up = 0; warm_up < 4; ++warm_up) advance();
  CHECK(stats_during(advance).kernels_launched >= kLayers);
  CHECK(calls_during("cuGraphLaunch", advance) == 1);
  CHECK(calls_during("cuLaunchKernel", advance) == 0);
  CHECK(calls_during("cuGraphInstantiateWithFlags", advance) == 0);
  CHECK(calls_during("cuGraphExecKernelNodeSetParams_v2", advance) <= 2);
  CHECK(stats_during(advance).bytes_live == 0);
}

TEST_CASE("eval waits for a replay, once", "[simulator]") {
  const auto step = capture([](const Tensor& x) { return x * 2; });
  const Tensor y = step(stored(sample({40})));
  CHECK(calls_during("cuEventSynchronize", [&] { eval(y); }) == 1);
  CHECK(calls_during("cuEventSynchronize", [&] { eval(y, y + 1); }) == 0);
}

TEST_CASE("a refused graph is an error, and the next replay works", "[simulator]") {
  const Tensor weight = sample({40, 40});
  const Tensor x = sample({40});
  const auto step = capture([&](const Tensor& given) { return network(given, weight); });
  const Values expected = values(step(x));
  for (const char* call : {"cuGraphInstantiateWithFlags", "cuGraphLaunch"}) {
    SIMULATOR(simulator_fail_next)(call, 999);
    check_error([&] { values(step(x)); }, ErrorKind::Device, call);
    check_values(step(x), expected);
  }
}

}  // namespace
}  // namespace tarry::testing
