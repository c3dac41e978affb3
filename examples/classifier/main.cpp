// Trains a small network to tell three spirals apart, with `backward` and momentum. train.py does the same
// with `value_and_grad`, Adam and `capture`.

#include <cmath>
#include <numbers>

#include <fmt/core.h>

#include "tarry/tarry.h"

namespace {

using namespace tarry;

constexpr int kClasses = 3;

struct Batch {
  Tensor points;
  Tensor labels;
};

Batch spirals(std::int64_t count) {
  const Tensor labels = arange(count) % kClasses;
  const Tensor radius = random::uniform(0.1, 1, {count});
  const Tensor noise = random::normal(0, 0.2, {count});
  const Tensor angle = labels * (2 * std::numbers::pi / kClasses) + radius * 5 + noise;
  return {stack({radius * cos(angle), radius * sin(angle)}, 1), labels};
}

struct Parameter {
  explicit Parameter(const Tensor& initial) : value(initial), velocity(zeros_like(initial)) {
    value.set_requires_grad();
  }

  void descend() {
    const no_grad scope;
    velocity = 0.9 * velocity + value.grad();
    value -= 0.05 * velocity;
    value.zero_grad();
  }

  Tensor value;
  Tensor velocity;
};

std::vector<Parameter> network() {
  std::vector<Parameter> parameters;
  for (int inputs = 2; const int outputs : {64, 64, kClasses}) {
    parameters.emplace_back(random::normal(0, std::sqrt(2.0 / inputs), {outputs, inputs}));
    parameters.emplace_back(zeros({outputs}));
    inputs = outputs;
  }
  return parameters;
}

Tensor predict(const std::vector<Parameter>& parameters, Tensor x) {
  for (std::size_t first = 0; first < parameters.size(); first += 2)
    x = nn::linear(first == 0 ? x : nn::gelu(x), parameters[first].value, parameters[first + 1].value);
  return x;
}

}  // namespace

int main() try {
  random::seed(0);
  std::vector<Parameter> parameters = network();
  for (int step = 1; step <= 500; ++step) {
    const auto [points, labels] = spirals(256);
    const Tensor loss = nn::cross_entropy(predict(parameters, points), labels);
    loss.backward();
    for (Parameter& parameter : parameters) parameter.descend();
    Stream::current().synchronize();  // The forward pass, the backward pass and the update fuse here.
    if (step % 100 == 0) fmt::print("step {}: loss {:.4f}\n", step, loss.item<float>());
  }
  const auto [points, labels] = spirals(3000);
  const Tensor accuracy = mean(argmax(predict(parameters, points), 1) == labels);
  fmt::print("accuracy on new points: {:.3f}\n", accuracy.item<float>());
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
