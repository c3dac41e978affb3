#pragma once

#include "common/checkpoint.h"

namespace examples {

/// `x` times the transpose of a matrix. Activations are float32, however narrow the matrix is.
inline Tensor project(const Tensor& x, const Matrix& matrix, const Tensor& bias = {}) {
  return std::visit([&](const auto& weight) { return nn::linear(x, weight, bias); }, matrix);
}

inline Tensor embed(const Tensor& ids, const Matrix& table) {
  return astype(std::visit([&](const auto& rows) { return nn::embedding(ids, rows); }, table),
                tarry::DType::Float32);
}

struct Linear {
  Linear(const Checkpoint& file, const std::string& name, std::int64_t in, std::int64_t out)
      : weight(file.matrix(name + ".weight", {out, in})), bias(file.floats(name + ".bias", {out})) {}
  /// The outputs of the three, side by side.
  Linear(const Linear& a, const Linear& b, const Linear& c)
      : weight(joined({a.weight, b.weight, c.weight})), bias(tarry::concat({a.bias, b.bias, c.bias})) {
    eval(bias);
  }
  Tensor operator()(const Tensor& x) const { return project(x, weight, bias); }

  Matrix weight;
  Tensor bias;
};

struct LayerNorm {
  LayerNorm(const Checkpoint& file, const std::string& name, std::int64_t width, double eps)
      : weight(file.floats(name + ".weight", {width})),
        bias(file.floats(name + ".bias", {width})),
        eps(eps) {}
  Tensor operator()(const Tensor& x) const { return nn::layer_norm(x, weight, bias, eps); }

  Tensor weight;
  Tensor bias;
  double eps;
};

/// From `[..., tokens, heads * features]` to `[..., heads, tokens, features]`.
inline Tensor split_heads(const Tensor& x, std::int64_t heads) {
  Shape shape = x.shape();
  shape[shape.rank() - 1] = heads;
  shape.push_back(-1);
  return swap_axes(reshape(x, shape), -2, -3);
}

inline Tensor merge_heads(const Tensor& x) { return flatten(swap_axes(x, -2, -3), -2, -1); }

}  // namespace examples
