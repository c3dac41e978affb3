// Loops that carry a value from step to step: what they compile, plan and keep alive.

#include "tests/faults/common.h"

namespace tarry::testing {
namespace {

constexpr std::int64_t kSide = 128;
constexpr std::int64_t kBytes = kSide * kSide * 4;
const Shape kShape{kSide, kSide};

/// Checks a loop's result and its peak memory, at two lengths.
void check_loop(const std::function<Tensor(int steps)>& loop,
                const std::function<double(int steps)>& expected, std::int64_t most_bytes = 10 * kBytes) {
  for (const int steps : {100, 1000}) {
    INFO(steps << " steps");
    Tensor result;
    CHECK(stats_during([&] { result = stored(loop(steps)); }).bytes_peak < most_bytes);
    check_values(result, {expected(steps)});
  }
}

Tensor sum_of_terms(int steps, const std::function<Tensor()>& term) {
  Tensor total = zeros(kShape);
  for (int step = 0; step < steps; ++step) total = total + term();
  return total;
}

double one_a_step(int steps) { return steps; }

TEST_CASE("a carried value that was never stored is not recomputed from the start at each read") {
  const auto plans_for = [](const std::function<Tensor(const Tensor&)>& next, Tensor state) {
    const StreamScope scope((Stream()));
    return stats_during([&] {
             for (int step = 1; step <= 200; ++step) {
               state = next(state);
               check_values(state * 2, {2.0 * step});
             }
           })
        .plans_built;
  };
  const Tensor held = stored(zeros({8, 8}));
  CHECK(plans_for([](const Tensor& x) { return x + 1; }, zeros({8})) <= 4);
  CHECK(plans_for([](const Tensor& x) { return x + 1; }, held) <= 4);
  CHECK(plans_for([](const Tensor& x) { return (x + 1).mT(); }, zeros({8, 8})) <= 6);
}

TEST_CASE("nor is a carried view followed back through all the earlier ones") {
  for (Tensor rest : {arange(300), stored(arange(300))}) {
    const StreamScope scope((Stream()));
    const Stats moved = stats_during([&] {
      for (int step = 1; step <= 200; ++step) {
        rest = rest[Slice{1}];
        check_values(min(rest), {1.0 * step});
      }
    });
    CHECK(moved.plans_built <= 6);
  }
  Tensor turned = ones({8});
  const Stats moved = stats_during([&] {
    for (int step = 0; step < 200; ++step) check_values((turned = flip(turned)) * 2, {2});
  });
  CHECK(moved.plans_built <= 10);
}

TEST_CASE("a running total does not keep the terms that kernels store for it", "[large]") {
  const Tensor unit = stored(ones(kShape));
  const Tensor identity = stored(eye(kSide));
  const Tensor thin = stored(full({2, kSide}, 1.0));
  const auto next_state = [&](Tensor& state) { return state = abs(matmul(state, identity)); };
  // A GEMM's workspace follows the vector width and the threads, and holds no terms.
  const std::int64_t workspace = stats_during([&] { eval(matmul(unit, unit)); }).bytes_peak - kBytes;
  const std::int64_t beside_gemm = workspace + 19 * kBytes / 2;

  check_loop([&](int steps) { return sum_of_terms(steps, [&] { return sort(unit); }); }, one_a_step);
  check_loop([&](int steps) { return sum_of_terms(steps, [&] { return matmul(thin.mT(), thin); }); },
             [](int steps) { return 2.0 * steps; });
  check_loop(
      [&](int steps) {
        Tensor state = unit;
        Tensor largest = zeros(kShape);
        Tensor total = zeros(kShape);
        for (int step = 0; step < steps; ++step) {
          largest = maximum(largest, next_state(state));
          total = total + state * state;
        }
        return total * largest;
      },
      one_a_step, beside_gemm);

  // A loss for each step, which is added up in the loop or afterwards.
  const auto losses = [&](int steps) {
    Tensors each;
    Tensor state = unit;
    for (int step = 0; step < steps; ++step) each.push_back(mean(square(next_state(state))));
    return each;
  };
  check_loop([&](int steps) { return sum(stack(losses(steps))); }, one_a_step, beside_gemm);
  check_loop(
      [&](int steps) {
        Tensor total = zeros({});
        for (const Tensor& loss : losses(steps)) total = total + loss;
        return total;
      },
      one_a_step, beside_gemm);
}

TEST_CASE("nor the terms that come from the host or from reads", "[large]") {
  const std::vector<float> host(kSide * kSide, 1);
  const Tensor unit = stored(ones(kShape));
  check_loop(
      [&](int steps) { return sum_of_terms(steps, [&] { return square(from_vector(host, kShape)); }); },
      one_a_step);
  check_loop([&](int steps) { return sum_of_terms(steps, [&] { return stored(unit * 1); }); }, one_a_step);
  const auto wide_term = [&] { return astype(stored(astype(unit, DType::Float64)), DType::Float32); };
  check_loop([&](int steps) { return sum_of_terms(steps, wide_term); }, one_a_step);
  check_loop(
      [&](int steps) {
        Tensor average = unit;
        for (int step = 0; step < steps; ++step) {
          const Tensor decayed = average * 0.5;
          average = decayed + stored(unit * 1) * 0.5;
        }
        return average;
      },
      [](int /*steps*/) { return 1; });
  check_loop(
      [&](int steps) {
        Tensor total = zeros(kShape);
        for (int step = 0; step < steps; ++step) {
          const Tensor term = unit * 1;
          total = total + term;
          eval(term);
        }
        return total;
      },
      one_a_step);
}

TEST_CASE("nor the whole of a tensor for the sake of its views", "[large]") {
  const Tensor unit = stored(ones(kShape));
  check_loop(
      [&](int steps) {
        Tensor total = zeros({8});
        for (int step = 0; step < steps; ++step) {
          const Tensor y = stored(unit * 1);
          total = total + stored(y[{-1, Slice{0, 8}}]) * stored(y[{0, Slice{0, 8}}]);
        }
        return total;
      },
      one_a_step);
}

TEST_CASE("a weight's gradient is added up step by step", "[large]") {
  // The steps' own results are small beside the weight, and every number is whole.
  constexpr std::int64_t kWidth = 512;
  const Tensor identity = stored(eye(kWidth));
  for (const auto& [batch, steps] : {std::pair{2, 100}, {8, 100}, {1, 1000}}) {
    const Tensor start = stored(ones({batch, kWidth}));
    const auto loss = [&, steps = steps](const Tensor& weight) {
      Tensor state = start;
      for (int step = 0; step < steps; ++step) state = nn::relu(nn::linear(state, weight));
      return sum(state);
    };
    Tensor gradient;
    CHECK(stats_during([&] { gradient = stored(grad(loss)(identity)); }).bytes_peak <
          10 * kWidth * kWidth * 4);
    check_values(gradient, {1.0 * batch * steps});
  }
}

TEST_CASE("a backward pass is not flushed for keeping what a read of the loss stored") {
  const Tensor weight = stored(eye(16));
  const Tensor start = stored(ones({2048, 16}));
  const auto loss = [&](List<Tensor> weights) {
    Tensor state = start;
    for (int layer = 0; layer < 12; ++layer) state = nn::relu(matmul(state, weights[0]));
    return sum(state);
  };
  const ValueAndGradients found = value_and_grad(loss, {weight});
  eval(found.value);
  CHECK(stats_during([&] { weight - found.gradients[0]; }).flushes == 0);
}

TEST_CASE("a loop past the bound on ops is cut at the same place in its body each time") {
  const SettingsGuard guard;
  set_queue_limits({.ops = 500});
  const StreamScope scope((Stream()));
  Tensor x = stored(zeros({8}));
  const Stats moved = stats_during([&] {
    for (int step = 0; step < 2000; ++step)
      x = minimum(maximum(abs(-(x + 3) * 2) / 2, 0), 1e6) - 2 + 0 + 0 + 0;
    check_values(x, {2000});
  });
  CHECK(moved.flushes > 40);
  CHECK(moved.plans_built <= 3);
}

TEST_CASE("a second training step of an LSTM over 1,000 time steps plans nothing", "[large][cpu]") {
  const StreamScope scope((Stream()));
  const Tensor input = sample({2, 4});
  Tensors weights{sample({4, 16}), sample({4, 16}), sample({16})};
  const auto loss = [&](List<Tensor> w) {
    Tensor hidden = zeros({2, 4});
    Tensor cell = hidden;
    for (int step = 0; step < 1000; ++step) {
      const Tensors gates = chunk(matmul(input, w[0]) + matmul(hidden, w[1]) + w[2], 4, -1);
      cell = nn::sigmoid(gates[0]) * cell + nn::sigmoid(gates[1]) * tanh(gates[2]);
      hidden = nn::sigmoid(gates[3]) * tanh(cell);
    }
    return sum(hidden);
  };
  const auto train = [&] {
    const Tensors gradients = value_and_grad(loss, weights).gradients;
    for (std::size_t place = 0; place < weights.size(); ++place)
      weights[place] = weights[place] - gradients[place] * 0.01;
    eval(weights);
  };
  train();
  CHECK(stats_during(train).plans_built == 0);
}

}  // namespace
}  // namespace tarry::testing
