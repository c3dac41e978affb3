#include <numbers>

#include "ops/composing.h"
#include "runtime/float_mode.h"
#include "tarry/nn.h"

namespace tarry::nn {
namespace {

/// `value(x)`, whose gradient is recomputed from `x` by `slope`, so that the tape holds nothing else.
Tensor activate(const Tensor& x, const auto& value, const auto& slope) {
  Tensor y = narrow(value(widen(detach(x))), x);
  if (tracks(x)) attach(y, {&x}, [x, slope](const Flow& flow) { return widen(flow.grad) * slope(widen(x)); });
  return y;
}

Tensor logistic_slope(const Tensor& x) { return nn::sigmoid(x) * nn::sigmoid(-x); }

Tensor scaled_elu(const Tensor& input, double alpha, double scale) {
  return activate(
      input, [=](const Tensor& x) { return where(x > 0, x * scale, expm1(x) * (alpha * scale)); },
      [=](const Tensor& x) { return where(x > 0, scale, exp(where(x > 0, 0, x)) * (alpha * scale)); });
}

// tanh(u) is 2 * sigmoid(2u) - 1, so the approximate GELU is x * sigmoid(x * (kLinear + kCubic * x * x)).
constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kCubic = kLinear * 0.044715;

Tensor normal_cdf(const Tensor& x) { return erf(x * (std::numbers::sqrt2 / 2)) * 0.5 + 0.5; }

/// The bodies of the ops in the table.
namespace define {

Tensor relu(const Tensor& x) {
  const auto vjp = [](const Flow& flow) { return where(flow.result <= 0, 0, flow.grad); };
  return with_gradient(maximum(detach(x), false), {&x}, vjp, Keep::Result);
}

Tensor sigmoid(const Tensor& input) {
  return activate(input, [](const Tensor& x) { return 1 / (1 + exp(-x)); }, &logistic_slope);
}

Tensor silu(const Tensor& input) {
  return activate(
      input, [](const Tensor& x) { return x / (1 + exp(-x)); },
      [](const Tensor& x) {
        const Tensor gate = sigmoid(x);
        return gate * (1 + x * (1 - gate));
      });
}

Tensor gelu(const Tensor& input) {
  constexpr double kDensityAtZero = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return activate(
      input, [](const Tensor& x) { return x * normal_cdf(x); },
      [](const Tensor& x) { return normal_cdf(x) + x * exp(x * x * -0.5) * kDensityAtZero; });
}

Tensor gelu_tanh(const Tensor& input) {
  return activate(
      input, [](const Tensor& x) { return x / (1 + exp(x * (x * x * -kCubic - kLinear))); },
      [](const Tensor& x) {
        const Tensor gate = sigmoid(x * (x * x * kCubic + kLinear));
        const Tensor bend = gate * (1 - gate) * x;
        return gate + bend * kLinear + bend * x * x * (3 * kCubic);
      });
}

Tensor softplus(const Tensor& input) {
  return activate(input, [](const Tensor& x) { return maximum(x, 0) + log1p(exp(-abs(x))); }, &sigmoid);
}

Tensor mish(const Tensor& input) {
  return activate(
      input, [](const Tensor& x) { return x * tanh(softplus(x)); },
      [](const Tensor& x) {
        const Tensor gate = tanh(softplus(x));
        return gate + x * (1 - gate * gate) * sigmoid(x);
      });
}

Tensor hard_swish(const Tensor& input) {
  return activate(
      input, [](const Tensor& x) { return x * (clip(x + 3, 0, 6) / 6); },
      [](const Tensor& x) { return where(x <= -3, 0, where(x >= 3, 1, x / 3 + 0.5)); });
}

Tensor selu(const Tensor& x) { return scaled_elu(x, 1.6732632423543772, 1.0507009873554805); }

}  // namespace define
}  // namespace

TARRY_ACTIVATIONS(TARRY_DEFINE_UNARY)

Tensor leaky_relu(const Tensor& x, double slope, CallSite site) {
  const Call call(site, "leaky_relu", x);
  const Tensor wide = widen(x);
  return narrow(where(wide > 0, wide, wide * slope), x);
}

Tensor elu(const Tensor& x, double alpha, CallSite site) {
  const Call call(site, "elu", x);
  return scaled_elu(x, alpha, 1);
}

Tensor dropout(const Tensor& x, double p, const std::optional<random::Generator>& generator, CallSite site) {
  const Call call(site, "dropout", x);
  const DefaultFloatMode mode;
  const Tensor dropped = random::bernoulli(p, x.shape(), {.device = x.device(), .generator = generator});
  return narrow(where(dropped, 0, widen(x) * (p < 1 ? 1 / (1 - p) : 0)), x);
}

}  // namespace tarry::nn
