#pragma once

#include <functional>
#include <vector>

#include <tarry/tarry.h>

// Each workload is written from plain tensor calls, with nothing to tell the optimizer what it is.

namespace examples {

using tarry::Tensor;
using Inputs = std::vector<Tensor>;

struct Workload {
  const char* name;
  std::vector<tarry::Shape> shapes;
  std::function<Tensor(const Inputs&)> build;
};

inline Tensor gelu(const Tensor& x) {
  return x * 0.5 * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x)));
}

inline Tensor layer_norm(const Tensor& x) {
  const Tensor centred = x - mean(x, -1, /*keepdims=*/true);
  return centred * rsqrt(mean(centred * centred, -1, /*keepdims=*/true) + 1e-5);
}

inline Tensor softmax(const Tensor& x) {
  const Tensor weights = exp(x - max(x, -1, /*keepdims=*/true));
  return weights / sum(weights, -1, /*keepdims=*/true);
}

inline Tensor blur(const Tensor& image) {
  const tarry::Slice before{0, -2};
  const tarry::Slice middle{1, -1};
  const tarry::Slice after{2};
  return (image[{before, middle}] + image[{after, middle}] + image[{middle, before}] +
          image[{middle, after}]) *
         0.25;
}

inline const std::vector<Workload> kWorkloads = {
    {"bias + GELU", {{2048, 1024}, {1024}}, [](const Inputs& in) { return gelu(in[0] + in[1]); }},
    {"residual + layer norm",
     {{2048, 1024}, {2048, 1024}, {1024}, {1024}},
     [](const Inputs& in) { return layer_norm(in[0] + in[1]) * in[2] + in[3]; }},
    {"scaled softmax", {{2048, 1000}}, [](const Inputs& in) { return softmax(in[0] * 0.125); }},
    {"blur from four slices", {{1500, 1500}}, [](const Inputs& in) { return blur(in[0]); }},
    {"nearest of 256 points",
     {{1024, 1, 32}, {256, 32}},
     [](const Inputs& in) { return sqrt(min(sum(square(in[0] - in[1]), -1), -1)); }},
    {"product + bias + GELU",
     {{1024, 128}, {128, 1024}, {1024}},
     [](const Inputs& in) { return gelu(matmul(in[0], in[1]) + in[2]); }},
};

}  // namespace examples
