#pragma once

#include <cstdint>

#include "tarry/tensor.h"

// Recurrent layers, with PyTorch's layouts and order of gates. A call is one layer in one direction. `x` is
// `[steps, batch, in]`. On 16-bit floats the states are float32 throughout, and each result is rounded once.
//
// Outside a captured function, a call of more than one step computes its operands and runs at once.

namespace tarry::nn {

/// `gates` is 4 for `lstm`, 3 for `gru` and 1 for `rnn`.
struct RecurrentWeights {
  Tensor input;          ///< `[gates * size, in]`
  Tensor hidden;         ///< `[gates * size, size]`
  Tensor input_bias{};   ///< `[gates * size]`
  Tensor hidden_bias{};  ///< `[gates * size]`
};

struct RecurrentOptions {
  Tensor hidden{};  ///< The first state, `[batch, size]`. By default zeros.
  Tensor cell{};    ///< Likewise, and only for `lstm`.
  /// Integers, `[batch]`. A sequence skips each step from its length on, and its output there is 0.
  Tensor lengths{};
  bool reverse = false;  ///< From the last step to the first. The output stays in the order of `x`.
};

struct RecurrentResult {
  Tensor output;  ///< The hidden state after each step, `[steps, batch, size]`.
  Tensor hidden;  ///< The last state, `[batch, size]`.
  Tensor cell{};  ///< Likewise, and only from `lstm`.
};

/// The gates are input, forget, cell and output.
TARRY_API RecurrentResult lstm(const Tensor& x, const RecurrentWeights& weights,
                               const RecurrentOptions& options = {}, CallSite site = CallSite());
/// The gates are reset, update and new.
TARRY_API RecurrentResult gru(const Tensor& x, const RecurrentWeights& weights,
                              const RecurrentOptions& options = {}, CallSite site = CallSite());

enum class Nonlinearity : std::uint8_t { Tanh, Relu };
TARRY_API RecurrentResult rnn(const Tensor& x, const RecurrentWeights& weights,
                              const RecurrentOptions& options = {},
                              Nonlinearity nonlinearity = Nonlinearity::Tanh, CallSite site = CallSite());

}  // namespace tarry::nn
