#pragma once

#include "tarry/tensor.h"

namespace tarry::onnx {

/// The angles of a rotary embedding, as `[batch or 1, tokens, pairs]`.
struct Rotation {
  /// From tables of `[positions, pairs]`, at `positions`, which is `[batch or 1, tokens]`.
  static Rotation look_up(const Tensor& cosines, const Tensor& sines, const Tensor& positions);

  /// Turns the first features of `[batch, heads, tokens, features]`, and keeps the rest.
  Tensor turn(const Tensor& x, bool is_interleaved) const;

  Tensor cosines;
  Tensor sines;
};

}  // namespace tarry::onnx
