#include <cmath>
#include <thread>

#include "tests/ops/support.h"

namespace tarry::testing {
namespace {

using Function = std::function<Tensor(const Tensors&)>;

Tensor leaf(Tensor x) { return x.set_requires_grad(); }
Tensor noise(const Shape& shape, std::uint64_t seed) {
  return sample(shape, DType::Float64, {0.5, 1.5, seed});
}

/// Inputs moved by `distance` along a random direction. The sums are done here, so they need no kernel.
Tensors moved(const Tensors& inputs, double distance) {
  Tensors results;
  for (const Tensor& input : inputs) {
    Values elements = values(input);
    const Values direction = values(noise(input.shape(), results.size()));
    for (std::size_t place = 0; place < elements.size(); ++place)
      elements[place] += distance * direction[place];
    results.push_back(leaf(from_vector(elements, input.shape())));
  }
  return results;
}

/// The slope of `function` along that direction, by its gradients.
Function slope_of(const Function& function) {
  return [function](const Tensors& inputs) {
    Tensor slope = zeros({}, DType::Float64);
    const Tensors each = gradients(function(inputs), inputs, {}, /*create_graph=*/true);
    for (std::size_t input = 0; input < each.size(); ++input) {
      CHECK(each[input].shape() == inputs[input].shape());
      slope += sum(each[input] * noise(each[input].shape(), input));
    }
    return slope;
  };
}

void check_slope(const Function& function, const Tensors& inputs) {
  constexpr double kStep = 1e-6;
  const auto at = [&](const Function& which, double distance) {
    return which(moved(inputs, distance)).item<double>();
  };
  const double measured = (at(function, kStep) - at(function, -kStep)) / (2 * kStep);
  const double derived = at(slope_of(function), 0);
  CAPTURE(measured, derived);
  CHECK(std::abs(measured - derived) <= 1e-6 * std::max(1.0, std::abs(measured)));
}

/// Squaring gives even a linear op a second derivative, which runs the rules of its rule's ops.
void check_two_derivatives(const Function& op, const Tensors& inputs) {
  const Function loss = [&](const Tensors& x) {
    const Tensor y = op(x);
    return sum(y * (y + noise(y.shape(), 99)));
  };
  check_slope(loss, inputs);
  check_slope(slope_of(loss), inputs);
}

TEST_CASE("two derivatives of every op match finite differences", "[large]") {
  for (const Usage& usage : GENERATE(elementwise_usages(), structured_usages())) {
    INFO(usage.name);
    Tensors inputs;
    for (const Shape& shape : usage.shapes) {
      inputs.push_back(sample(shape, DType::Float64, {usage.spread.low, usage.spread.high, inputs.size()}));
    }
    if (!usage.name.starts_with("bitwise") && is_float(usage.call(inputs).dtype()))
      check_two_derivatives(usage.call, inputs);
  }
}

TEST_CASE("products are differentiated at zero factors") {
  const Tensor x = asarray({{2, 0, 3, 4}, {0, 5, 0, 2}, {0, 0, 0, 3}}, DType::Float64);
  check_two_derivatives([](const Tensors& in) { return prod(in[0], 1); }, {x});
  check_two_derivatives([](const Tensors& in) { return cumulative_prod(in[0], 1); }, {x});
  check_two_derivatives(
      [](const Tensors& in) {
        return scatter(in[0], asarray({{0, 0, 1, 0}}), in[0], 1, ScatterMode::Multiply);
      },
      {x});
}

TEST_CASE("gradients at kinks") {
  const auto slopes = [](const Values& at, const TensorFunction& function) {
    return grad([&](const Tensor& x) { return sum(function(x)); })(floats(at));
  };
  using T = const Tensor&;
  check_values(slopes({3, 1, 3, 3, 3}, [](T x) { return max(x); }), {0.25, 0, 0.25, 0.25, 0.25});
  check_values(slopes({0, 1, 2}, [](T x) { return maximum(x, 1); }), {0, 0.5, 1});
  check_values(slopes({-1, 0, 1}, [](T x) { return nn::relu(x); }), {0, 0, 1});
  check_values(slopes({-1, 0, 1, 2}, [](T x) { return clip(x, 0, 1); }), {0, 1, 1, 0});
  check_values(slopes({-1, 0, 1}, [](T x) { return abs(x); }), {-1, 0, 1});
  check_values(slopes({0, 0}, [](T x) { return norm(x); }), {0}, 1e-30);
  check_values(slopes({2, 2}, [](T x) { return stddev(x); }), {0}, 1e-30);
  check_values(slopes({0, 2}, [](T x) { return pow(x, 0); }), {0}, 1e-30);
  check_values(slopes({4, 5}, [](T x) { return x % 2; }), {1, 1});
  check_values(
      slopes({-200, 200}, [](T x) { return nn::gelu_tanh(x) + nn::silu(x) + nn::softplus(x) + nn::elu(x); }),
      {0, 4}, 1e-6);
}

TEST_CASE("gradients add up, and can be cleared") {
  const Tensor x = leaf(floats({1, 2}));
  CHECK_FALSE(x.grad().defined());
  const Tensor y = sum(x * x);
  y.backward();
  y.backward();
  check_values(x.grad(), {4, 8});
  CHECK_FALSE(x.grad().requires_grad());
  CHECK_FALSE(y.grad().defined());
  x.zero_grad();
  (x * 3).backward(floats({1, 10}));
  check_values(x.grad(), {3, 30});
}

TEST_CASE("a gradient has its leaf's dtype") {
  for (const DType dtype : kFloatDTypes) {
    const Tensor x = leaf(floats({1, 2}, dtype));
    sum(exp2(x) * 0 + x * floats({3, 4}, DType::Float64)).backward();
    CHECK(x.grad().dtype() == dtype);
    check_values(x.grad(), {3, 4});
  }
}

TEST_CASE("empty tensors have gradients") {
  const Tensor a = leaf(zeros({2, 0}));
  const Tensor b = leaf(zeros({0, 3}));
  sum(matmul(a, b)).backward();
  CHECK(a.grad().shape() == Shape{2, 0});
  CHECK(b.grad().shape() == Shape{0, 3});
  const Tensor x = leaf(floats({1, 2}));
  (sum(x[Slice{0, 0}]) + sum(take(x, zeros({0}, DType::Int64))) + sum(a.mT() * x)).backward();
  expect(x.grad(), {2}, {0, 0});
}

TEST_CASE("no_grad and detach stop the tape") {
  Tensor w = leaf(floats({1, 2}));
  CHECK_FALSE(detach(w).requires_grad());
  CHECK_FALSE((w > 0).requires_grad());
  sum(w * detach(w)).backward();
  {
    const no_grad scope;
    CHECK_FALSE((w * 2).requires_grad());
    CHECK_FALSE(astype(w, DType::Float32).requires_grad());
    w -= w.grad() * 0.5;
    slice_assign(w, 0, 3);
    w.reshape_in_place({2, 1});
  }
  sum(w * w).backward();
  expect(w.grad(), {2, 1}, {6, 2});
}

TEST_CASE("a write is differentiated, and leaves the old version alone") {
  const Tensor x = leaf(floats({1, 2, 3}));
  Tensor y = x * x;
  const Tensor old = y;
  slice_assign(y, 1, x[0]);
  y *= 2;
  check_values(gradients(sum(y), {x})[0], {6, 0, 12});
  check_values(gradients(sum(old), {x})[0], {2, 4, 6});
  CHECK_FALSE(x.grad().defined());
}

TEST_CASE("grad nests, and tells its argument from its closure") {
  const TensorFunction cube = [](const Tensor& x) { return x * x * x; };
  const Tensor two = from_scalar(2.0F);
  check_values(grad(cube)(two), {12});
  check_values(grad(grad(cube))(two), {12});
  check_values(grad(grad(grad(cube)))(two), {6});
  CHECK_FALSE(grad(cube)(two).requires_grad());

  const TensorFunction outer = [](const Tensor& x) {
    return x * grad([&](const Tensor& y) { return x * y; })(x);
  };
  check_values(grad(outer)(two), {4});
  const Tensor w = leaf(two);
  grad([&](const Tensor& y) { return w * w * y; })(two).backward();
  check_values(w.grad(), {4});
}

TEST_CASE("a dropped forward pass frees its tape") {
  const Tensor w = leaf(sample({64, 64}));
  const auto pass = [&] { eval(tanh(exp(w))); };
  pass();
  CHECK(stats_during(pass).bytes_live == 0);
  CHECK(Stream::current().pending_ops() == 0);
}

TEST_CASE("threads share a leaf") {
  const Tensor w = leaf(floats({1, 2}));
  const Tensor shared = w * 3;
  const Device device = default_device();
  std::vector<std::jthread> threads;
  while (threads.size() < 4) {
    threads.emplace_back([&] {
      const StreamScope scope{Stream(device)};
      for (int pass = 0; pass < 5; ++pass) sum(shared).backward();
    });
  }
  threads.clear();
  check_values(w.grad(), {60, 60});
}

void check_kernel_counts(const Shape& shape) {
  const Tensor x = leaf(sample(shape));
  const Tensor weight = leaf(sample({shape[1]}));
  const Tensor bias = leaf(sample({shape[1]}));
  const Tensor y = nn::layer_norm(x, weight, bias);
  CHECK(kernels_for(y) == 1);
  y.backward(sample(shape));
  CHECK(kernels_for(x.grad(), weight.grad(), bias.grad()) <= 4);

  x.zero_grad();
  const Tensor loss = nn::cross_entropy(x, sample({shape[0]}, DType::Int64, {0, 99}));
  CHECK(kernels_for(loss) <= 3);
  loss.backward();
  CHECK(kernels_for(x.grad()) <= 2);
}

TEST_CASE("layer norm and cross-entropy take at most four kernels each way") {
  check_kernel_counts({48, 100});
}

TEST_CASE("they take no more where their reductions are split", "[large]") {
  check_kernel_counts({4096, 1024});
}

TEST_CASE("bad requests for gradients") {
  const Tensor x = leaf(floats({1, 2}));
  check_error([] { leaf(arange(3)); }, ErrorKind::Type, "only floats have gradients, not int64");
  check_error([&] { x.backward(); }, ErrorKind::Value, "backward: a result of shape [2] needs a seed");
  check_error([&] { x.backward(ones({3})); }, ErrorKind::Value, "[3]");
  check_error([] { ones({}).backward(); }, ErrorKind::Value, "does not depend");
  check_error([&] { gradients(sum(x), {ones({2})}); }, ErrorKind::Value, "does not require gradients");
  check_error([] { grad([](const Tensor& y) { return y + ones({2}); })(ones({3})); }, ErrorKind::Value,
              "add:");
  CHECK(grad_enabled());
}

}  // namespace
}  // namespace tarry::testing
