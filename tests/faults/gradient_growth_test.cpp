// Gradients whose work or memory must stay linear in the length of a sequence.

#include "tests/faults/common.h"

namespace tarry::testing {
namespace {

using T = const Tensor&;
using Step = std::function<void(Tensor& out, T x, std::int64_t t)>;

Tensor sum_of_squares(const Tensors& parts) {
  Tensor total = zeros({});
  for (T part : parts) total += sum(part * part);
  return total;
}

TensorFunction reading(const std::function<Tensor(T x, std::int64_t t)>& read) {
  return [read](T x) {
    Tensors parts;
    for (std::int64_t t = 0; t < x.shape(0); ++t) parts.push_back(read(x, t));
    return sum_of_squares(parts);
  };
}

TensorFunction writing(const Step& step) {
  return [step](T x) {
    Tensor out = zeros_like(x);
    for (std::int64_t t = 0; t < x.shape(0); ++t) step(out, x, t);
    return sum(out * out);
  };
}

/// The gradient at ones must be `expected` in every row but the first and the last.
void check_linear(const char* name, double expected, const TensorFunction& loss) {
  INFO(name);
  const auto cost = [&](std::int64_t steps, bool reads_loss_first) {
    Tensor x = stored(ones({steps, 32}));
    x.set_requires_grad();
    const Stats moved = stats_during([&] {
      Tensor value = loss(x);
      if (reads_loss_first) eval(value);
      std::exchange(value, {}).backward();
      eval(x.grad());
    });
    check_values(x.grad()[Slice{1, -1}], {expected});
    return std::pair(moved.bytes_moved + moved.copies_forced * x.size() * 4, moved.bytes_peak);
  };
  for (const bool reads_loss_first : {false, true}) {
    const auto [short_bytes, short_peak] = cost(30, reads_loss_first);
    const auto [long_bytes, long_peak] = cost(300, reads_loss_first);
    CHECK(long_bytes < 15 * short_bytes);
    CHECK(long_peak < 20 * short_peak);
  }
}

TEST_CASE("the gradient of a loop that reads each step moves linear bytes") {
  check_linear("unstack", 2, [](T x) { return sum_of_squares(unstack(x)); });
  check_linear("split", 2, [](T x) { return sum_of_squares(split(x, x.shape(0))); });
  check_linear("x[t]", 2, reading([](T x, std::int64_t t) { return x[t]; }));
  check_linear("x.mT[:, t]", 2, reading([](T x, std::int64_t t) { return x.mT()[{Slice{}, t}]; }));
  check_linear("x[t:t + 2]", 4, reading([](T x, std::int64_t t) { return x[Slice{t, t + 2}]; }));
  check_linear("take", 2, reading([](T x, std::int64_t t) { return take(x, asarray({t}), 0); }));
}

TEST_CASE("so does that of a loop that writes each step") {
  check_linear("out[t] = x[t]", 2,
               writing([](Tensor& out, T x, std::int64_t t) { slice_assign(out, t, x[t]); }));
  check_linear("out[[t]] = x[t]", 2,
               writing([](Tensor& out, T x, std::int64_t t) { slice_assign(out, asarray({t}), x[t]); }));
  check_linear("out[t] = x[t] + out[t - 1] * (x[t] - x[t])", 2, writing([](Tensor& out, T x, std::int64_t t) {
                 slice_assign(out, t, x[t] + out[t - 1] * (x[t] - x[t]));
               }));
}

Tensors attention_inputs(std::int64_t tokens) {
  return {sample({4, tokens, 8}), sample({2, tokens, 8}), sample({2, tokens, 8})};
}

Tensors gradients_of(const std::function<Tensor(List<Tensor>)>& function, List<Tensor> inputs) {
  return value_and_grad([&](List<Tensor> x) { return sum_of_squares({function(x)}); }, inputs).gradients;
}

TEST_CASE("attention's gradient in blocks is that of its formula") {
  constexpr std::int64_t kQueries = 520;
  constexpr std::int64_t kKeys = 530;
  const Tensors inputs{sample({kQueries, 2}), sample({kKeys, 2}), sample({kKeys, 3}), sample({kKeys})};
  const auto layer = [](List<Tensor> x) {
    return nn::attention(x[0], x[1], x[2], {.mask = x[3], .causal = true, .scale = 0.25});
  };
  const auto formula = [](List<Tensor> x) {
    const Tensor seen = tril(ones({kQueries, kKeys}, DType::Bool), kKeys - kQueries);
    return matmul(nn::softmax(where(seen, matmul(x[0], x[1].mT()) * 0.25 + x[3], -1e30)), x[2]);
  };
  const Tensors found = gradients_of(layer, inputs);
  const Tensors expected = gradients_of(formula, inputs);
  eval(found);
  eval(expected);
  for (std::size_t input = 0; input < inputs.size(); ++input)
    check_values(found[input], values(expected[input]), 1e-3);
}

TEST_CASE("attention's derivatives take memory linear in the tokens", "[large]") {
  const auto layer = [](List<Tensor> x) {
    return nn::attention(x[0], x[1], x[2], {.mask = arange(x[1].shape(1)) > 2, .causal = true});
  };
  const auto first = [&](const Tensors& x) { return gradients_of(layer, x); };
  const auto second = [&](const Tensors& x) {
    return gradients_of([&](List<Tensor> y) { return gradients_of(layer, y)[0]; }, x);
  };
  const auto peak = [](std::int64_t tokens, auto&& derivative) {
    const Tensors inputs = attention_inputs(tokens);
    return stats_during([&] { eval(derivative(inputs)); }).bytes_peak;
  };
  CHECK(peak(3072, first) < 4 * peak(1024, first));
  CHECK(peak(2048, second) < 2.5 * peak(1024, second));
}

TEST_CASE("a tensor is not cut into more parts than memory can hold") {
  constexpr std::int64_t kMany = std::int64_t{1} << 31;
  check_error([] { chunk(ones({0, 4}), kMany); }, ErrorKind::Value, "2147483648 parts, and the limit is");
  check_error([] { chunk(ones({kMany}), kMany); }, ErrorKind::Value, "the limit");
  check_error([] { split(ones({0, 4}), kMany); }, ErrorKind::Value, "the limit");
  check_error([] { hsplit(ones({0, kMany}), kMany); }, ErrorKind::Value, "the limit");
  check_error([] { unstack(ones({kMany, 0})); }, ErrorKind::Value, "the limit");
  CHECK(chunk(ones({3, 4}), kMany).size() == 3);
}

}  // namespace
}  // namespace tarry::testing
