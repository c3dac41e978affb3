#pragma once

#include <array>
#include <functional>

#include "tarry/recurrent.h"

// The recurrent layers in their general form, for use inside a `Call`. The defaults are PyTorch's, and the
// other choices are those that ONNX allows.

namespace tarry::nn {

using Activation = std::function<Tensor(const Tensor&)>;

struct LstmCell {
  Activation gate;
  Activation candidate;
  Activation output;  ///< Of the cell state.
  /// Where the weights have the input gate, the forget gate, the candidate and the output gate.
  std::array<int, 4> places{0, 1, 2, 3};
  bool couples_gates = false;  ///< The forget gate is 1 less the input gate.
};

struct GruCell {
  Activation gate;
  Activation candidate;
  int reset_place = 0;  ///< 0 or 1. The update gate has the other place, and the candidate is last.
  /// The reset gate scales the hidden state's product with its weights. Otherwise it scales the state.
  bool linear_before_reset = true;
};

/// `peepholes`, if defined, weighs the cell state in the gates. It has the first three places of the weights,
/// which must then be the gates'.
RecurrentResult run_lstm(const LstmCell& cell, const Tensor& x, const RecurrentWeights& weights,
                         const RecurrentOptions& options, const Tensor& peepholes = {});
RecurrentResult run_gru(const GruCell& cell, const Tensor& x, const RecurrentWeights& weights,
                        const RecurrentOptions& options);
RecurrentResult run_rnn(const Activation& activation, const Tensor& x, const RecurrentWeights& weights,
                        const RecurrentOptions& options);

}  // namespace tarry::nn
