// LSTM, GRU and plain recurrent layers. The input's share of the gates is one product for all steps, so a
// step has only the hidden state's.

#include "tarry/recurrent.h"

#include "ops/composing.h"
#include "ops/nn/cells.h"
#include "ops/recurrence.h"
#include "tarry/nn.h"

namespace tarry::nn {
namespace {

using Tensors = std::vector<Tensor>;
using Step = decltype(Recurrence::step);

void require_shape(const Tensor& x, const Shape& shape, const char* what) {
  if (x.defined() && x.shape() != shape)
    reject(ErrorKind::Value, "{} must have shape {}, not {}", what, shape, x.shape());
}

/// `x @ weight.T`, in the dtype of the states.
Tensor product(const Tensor& x, const Tensor& weight, DType dtype) {
  return wide_matmul(x, weight.mT(), dtype);
}

/// One of the `count` equal parts of the last axis.
Tensor gate_at(const Tensor& gates, int place, int count) {
  const std::int64_t size = gates.shape().back() / count;
  return range_of(gates, gates.ndim() - 1, place * size, size);
}

/// What the three kinds of layer share: the checks, the input's product, the lengths and the rounding.
class Layer {
 public:
  Layer(const Tensor& x, const RecurrentWeights& weights, const RecurrentOptions& options, int gates,
        bool has_cell)
      : x_(x), weights_(weights), options_(options), has_cell_(has_cell) {
    require_rank(x, 3, "the input");
    require_rank(weights.hidden, 2, "the hidden weight");
    state_shape_ = {x.shape(1), weights.hidden.shape(1)};
    const std::int64_t width = multiply_sizes(gates, size());
    require_shape(weights.hidden, {width, size()}, "the hidden weight");
    require_shape(weights.input, {width, x.shape(2)}, "the input weight");
    require_shape(weights.input_bias, {width}, "the input bias");
    require_shape(weights.hidden_bias, {width}, "the hidden bias");
    require_shape(options.hidden, state_shape_, "the hidden state");
    require_shape(options.cell, state_shape_, "the cell state");
    require_shape(options.lengths, {x.shape(1)}, "the lengths");
    if (options.cell.defined() && !has_cell) reject(ErrorKind::Value, "only an LSTM has a cell state");
    if (options.lengths.defined()) require_integer(options.lengths, "the lengths");
    result_dtype_ = floating(promote(x.dtype(), promote(weights.input.dtype(), weights.hidden.dtype())));
  }

  std::int64_t size() const { return state_shape_[1]; }
  DType dtype() const { return working(result_dtype_); }

  /// `step` gets one row: the input's product, plus those of `biases` that are defined.
  RecurrentResult run(const Step& step, List<Tensor> biases, Tensors step_weights) const {
    const Tensor active = options_.lengths.defined() ? positions(x_, 0) < lengths() : Tensor();
    // Padding may hold NaN, which would reach the gradients.
    Tensor projected = product(active.defined() ? where(active, x_, false) : x_, weights_.input, dtype());
    for (const Tensor& bias : biases) {
      if (bias.defined()) projected = projected + astype(bias, dtype());
    }
    Recurrence recurrence{.step = active.defined() ? skipping_padding(step) : step,
                          .states = {first_state(options_.hidden)},
                          .sequences = {std::move(projected)},
                          .weights = std::move(step_weights),
                          .reverse = options_.reverse};
    if (has_cell_) recurrence.states.push_back(first_state(options_.cell));
    if (active.defined()) recurrence.sequences.push_back(active);

    const auto [histories, states] = recur(recurrence);
    const Tensor output = active.defined() ? where(active, histories[0], 0) : histories[0];
    return {astype(output, result_dtype_), astype(states[0], result_dtype_),
            has_cell_ ? astype(states[1], result_dtype_) : Tensor()};
  }

 private:
  Tensor lengths() const { return add_dims(astype(options_.lengths, DType::Int64), 1, 1); }

  Tensor first_state(const Tensor& given) const {
    return given.defined() ? astype(given, dtype()) : zeros(state_shape_, dtype(), x_.device());
  }

  /// Its second row says which sequences take the step.
  static Step skipping_padding(const Step& step) {
    return [step](const StepOperands& operands) {
      Tensors next = step(operands);
      for (auto state = operands.states.begin(); Tensor & each : next)
        each = where(operands.rows[1], each, *state++);
      return next;
    };
  }

  const Tensor& x_;
  const RecurrentWeights& weights_;
  const RecurrentOptions& options_;
  bool has_cell_;
  Shape state_shape_;
  DType result_dtype_;
};

Tensor apply_sigmoid(const Tensor& x) { return sigmoid(x); }
Tensor apply_tanh(const Tensor& x) { return tanh(x); }
Tensor apply_relu(const Tensor& x) { return relu(x); }

}  // namespace

RecurrentResult run_lstm(const LstmCell& cell, const Tensor& x, const RecurrentWeights& weights,
                         const RecurrentOptions& options, const Tensor& peepholes) {
  const Layer layer(x, weights, options, /*gates=*/4, /*has_cell=*/true);
  require_shape(peepholes, {3 * layer.size()}, "the peepholes");
  const auto step = [cell](const StepOperands& operands) -> Tensors {
    const Tensor& hidden = operands.states[0];
    const Tensor& memory = operands.states[1];
    const Tensor sums = operands.rows[0] + product(hidden, operands.weights[0], hidden.dtype());
    const auto gate = [&](int place, const Tensor& seen) {
      const Tensor sum = gate_at(sums, place, 4);
      const bool has_peepholes = operands.weights.size() > 1;
      return cell.gate(has_peepholes ? sum + gate_at(operands.weights[1], place, 3) * seen : sum);
    };
    const auto [input_place, forget_place, candidate_place, output_place] = cell.places;
    const Tensor input = gate(input_place, memory);
    const Tensor forget = cell.couples_gates ? 1 - input : gate(forget_place, memory);
    const Tensor next = forget * memory + input * cell.candidate(gate_at(sums, candidate_place, 4));
    return {gate(output_place, next) * cell.output(next), next};
  };
  Tensors step_weights{weights.hidden};
  if (peepholes.defined()) step_weights.push_back(astype(peepholes, layer.dtype()));
  return layer.run(step, {weights.input_bias, weights.hidden_bias}, std::move(step_weights));
}

RecurrentResult run_gru(const GruCell& cell, const Tensor& x, const RecurrentWeights& weights,
                        const RecurrentOptions& options) {
  const Layer layer(x, weights, options, /*gates=*/3, /*has_cell=*/false);
  const auto step = [cell](const StepOperands& operands) -> Tensors {
    const Tensor& hidden = operands.states[0];
    const Tensor& from_input = operands.rows[0];
    const Tensor& weight = operands.weights[0];
    const std::int64_t size = hidden.shape().back();
    const auto rows_of_weight = [&](int first, int count) {
      return range_of(weight, 0, first * size, count * size);
    };
    // The candidate's share is in this product only if it need not wait for the reset gate.
    const int shares = cell.linear_before_reset ? 3 : 2;
    Tensor from_hidden = product(hidden, rows_of_weight(0, shares), hidden.dtype());
    if (operands.weights.size() > 1) from_hidden = from_hidden + operands.weights[1];
    const auto gate = [&](int place) {
      return cell.gate(gate_at(from_input, place, 3) + gate_at(from_hidden, place, shares));
    };
    const Tensor reset = gate(cell.reset_place);
    const Tensor update = gate(1 - cell.reset_place);
    const Tensor recalled = cell.linear_before_reset
                                ? reset * gate_at(from_hidden, 2, 3)
                                : product(reset * hidden, rows_of_weight(2, 1), hidden.dtype());
    return {(1 - update) * cell.candidate(gate_at(from_input, 2, 3) + recalled) + update * hidden};
  };
  // A bias that the reset gate scales must be added in each step.
  if (cell.linear_before_reset && weights.hidden_bias.defined())
    return layer.run(step, {weights.input_bias},
                     {weights.hidden, astype(weights.hidden_bias, layer.dtype())});
  return layer.run(step, {weights.input_bias, weights.hidden_bias}, {weights.hidden});
}

RecurrentResult run_rnn(const Activation& activation, const Tensor& x, const RecurrentWeights& weights,
                        const RecurrentOptions& options) {
  const Layer layer(x, weights, options, /*gates=*/1, /*has_cell=*/false);
  const auto step = [activation](const StepOperands& operands) -> Tensors {
    const Tensor& hidden = operands.states[0];
    return {activation(operands.rows[0] + product(hidden, operands.weights[0], hidden.dtype()))};
  };
  return layer.run(step, {weights.input_bias, weights.hidden_bias}, {weights.hidden});
}

RecurrentResult lstm(const Tensor& x, const RecurrentWeights& weights, const RecurrentOptions& options,
                     CallSite site) {
  const Call call(site, "lstm", x, weights.input, weights.hidden);
  return run_lstm({apply_sigmoid, apply_tanh, apply_tanh}, x, weights, options);
}

RecurrentResult gru(const Tensor& x, const RecurrentWeights& weights, const RecurrentOptions& options,
                    CallSite site) {
  const Call call(site, "gru", x, weights.input, weights.hidden);
  return run_gru({apply_sigmoid, apply_tanh}, x, weights, options);
}

RecurrentResult rnn(const Tensor& x, const RecurrentWeights& weights, const RecurrentOptions& options,
                    Nonlinearity nonlinearity, CallSite site) {
  const Call call(site, "rnn", x, weights.input, weights.hidden);
  require_known(nonlinearity, Nonlinearity::Relu, "nonlinearity");
  return run_rnn(nonlinearity == Nonlinearity::Tanh ? apply_tanh : apply_relu, x, weights, options);
}

}  // namespace tarry::nn
