// RNN, GRU and LSTM.

#include <algorithm>
#include <cctype>

#include "io/file.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "ops/nn/cells.h"
#include "tarry/nn.h"

namespace tarry::onnx {
namespace {

enum Input : std::uint8_t {
  kX,
  kInputWeight,
  kHiddenWeight,
  kBiases,
  kLengths,
  kHidden,
  kCell,
  kPeepholes,
  // DynamicQuantizeLSTM has these too. Each is followed by its zero point.
  kInputScale,
  kHiddenScale = kInputScale + 2,
};

/// An activation that a node may name. It has a default for each parameter that it takes.
struct NamedActivation {
  std::string_view name;
  Tensor (*apply)(const Tensor& x, double alpha, double beta);
  std::optional<double> alpha{};
  std::optional<double> beta{};
};

constexpr NamedActivation kActivations[] = {
    {"relu", [](const Tensor& x, double, double) { return nn::relu(x); }},
    {"tanh", [](const Tensor& x, double, double) { return tanh(x); }},
    {"sigmoid", [](const Tensor& x, double, double) { return nn::sigmoid(x); }},
    {"softsign", [](const Tensor& x, double, double) { return x / (abs(x) + 1); }},
    {"softplus", [](const Tensor& x, double, double) { return nn::softplus(x); }},
    {"leakyrelu", [](const Tensor& x, double alpha, double) { return nn::leaky_relu(x, alpha); }, 0.01},
    {"thresholdedrelu", [](const Tensor& x, double alpha, double) { return where(x < alpha, 0, x); }, 1},
    {"elu", [](const Tensor& x, double alpha, double) { return nn::elu(x, alpha); }, 1},
    {"affine", [](const Tensor& x, double alpha, double beta) { return x * alpha + beta; }, 1, 0},
    {"scaledtanh", [](const Tensor& x, double alpha, double beta) { return tanh(x * beta) * alpha; }, 1, 1},
    {"hardsigmoid", [](const Tensor& x, double alpha, double beta) { return clip(x * alpha + beta, 0, 1); },
     0.2, 0.5},
};

/// Exporters differ in the case of the letters.
const NamedActivation& activation_named(std::string_view name) {
  const auto has_name = [&](const NamedActivation& row) {
    return std::ranges::equal(row.name, name, {}, {}, [](unsigned char each) { return std::tolower(each); });
  };
  const auto* const found = std::ranges::find_if(kActivations, has_name);
  if (found == std::end(kActivations)) reject(ErrorKind::Value, "{} is no activation", quote(name));
  return *found;
}

/// The attributes that the three operators share, and the loop over their directions.
class Layer {
 public:
  /// `defaults` are the activations of one direction.
  Layer(Invocation& node, std::initializer_list<std::string_view> defaults)
      : node_(node),
        direction_(node.attributes.choice("direction", {"forward", "reverse", "bidirectional"})),
        is_batch_first_(node.attributes.flag("layout")),
        names_(node.attributes.texts("activations")),
        alphas_(node.attributes.reals("activation_alpha")),
        betas_(node.attributes.reals("activation_beta")),
        defaults_(defaults) {
    // RNN's default in the standard names two activations, even for one direction.
    const std::size_t count = names_.size();
    if (count != 0 && count != directions() * defaults.size() && count != 2 * defaults.size())
      reject(ErrorKind::Value, "it has {} activations, and needs {}", count, directions() * defaults.size());
  }

  /// The node's next activation, which takes the next alpha and beta only if it has a use for them.
  nn::Activation next_activation() {
    const std::size_t place = activations_taken_++;
    const NamedActivation& row =
        activation_named(names_.empty() ? defaults_[place % defaults_.size()] : names_[place]);
    return [apply = row.apply, alpha = take(alphas_, row.alpha),
            beta = take(betas_, row.beta)](const Tensor& x) { return apply(x, alpha, beta); };
  }

  /// The same, with the node's `clip` before it.
  nn::Activation next_clipped_activation() {
    if (!node_.attributes.has("clip")) return next_activation();
    const double bound = node_.attributes.real("clip");
    if (!(bound > 0)) reject(ErrorKind::Value, "its attribute 'clip' is {}, and must be positive", bound);
    return [bound, activation = next_activation()](const Tensor& x) {
      return activation(clip(x, -bound, bound));
    };
  }

  /// One direction's part of an input that has `rank` axes, and the directions on `dim`. It may be undefined.
  Tensor part_of(const Tensor& x, int direction, int rank, const char* what, int dim = 0) const {
    if (!x.defined()) return {};
    require_rank(x, rank, what);
    if (x.shape(dim) != directions())
      reject(ErrorKind::Value, "{} has shape {}, and must have {} on axis {}", what, x.shape(), directions(),
             dim);
    return drop_dims(range_of(x, dim, direction, 1), DimSet::of(dim));
  }

  using Direction = std::function<nn::RecurrentResult(
      int direction, const Tensor& x, const nn::RecurrentWeights&, const nn::RecurrentOptions&)>;
  Outputs run(const Tensor& input_weight, const Tensor& hidden_weight, const Direction& run_direction) {
    require_rank(node_.tensor(kX), 3, "X");
    const Tensor x = is_batch_first_ ? swap_axes(node_.tensor(kX), 0, 1) : node_.tensor(kX);
    // A single step is recorded like any other op. More are flushed one by one.
    if (x.shape(0) > 1) node_.leave_capture();
    std::vector<Tensor> outputs;
    std::vector<Tensor> hiddens;
    std::vector<Tensor> cells;
    for (int direction = 0; direction < directions(); ++direction) {
      const nn::RecurrentWeights weights = weights_of(direction, input_weight, hidden_weight);
      auto [output, hidden, cell] = run_direction(direction, x, weights, options_of(direction));
      outputs.push_back(is_batch_first_ ? swap_axes(output, 0, 1) : std::move(output));
      hiddens.push_back(std::move(hidden));
      if (cell.defined()) cells.push_back(std::move(cell));
    }
    Data all{joined(outputs, state_dim() + 1), joined(hiddens, state_dim())};
    if (!cells.empty()) all.emplace_back(joined(cells, state_dim()));
    return all;
  }

 private:
  int directions() const { return direction_ == 2 ? 2 : 1; }
  /// Where a state has its directions.
  int state_dim() const { return is_batch_first_ ? 1 : 0; }

  static double take(std::span<const float>& given, std::optional<double> otherwise) {
    if (!otherwise || given.empty()) return otherwise.value_or(0);
    return std::exchange(given, given.subspan(1)).front();
  }

  static Tensor joined(const std::vector<Tensor>& parts, int dim) {
    return parts.size() == 1 ? expand_dims(parts[0], dim) : stack(parts, dim);
  }

  nn::RecurrentWeights weights_of(int direction, const Tensor& input, const Tensor& hidden) const {
    nn::RecurrentWeights weights{part_of(input, direction, 3, "W"), part_of(hidden, direction, 3, "R")};
    if (const std::int64_t size = hidden.shape(2); node_.attributes.integer("hidden_size", size) != size) {
      reject(ErrorKind::Value, "its attribute 'hidden_size' is {}, and R has a hidden size of {}",
             node_.attributes.integer("hidden_size"), size);
    }
    if (node_.has(kBiases)) {
      const std::vector<Tensor> halves = split(part_of(node_.tensor(kBiases), direction, 2, "B"), 2);
      weights.input_bias = halves[0];
      weights.hidden_bias = halves[1];
    }
    return weights;
  }

  nn::RecurrentOptions options_of(int direction) const {
    return {.hidden = part_of(node_.optional_tensor(kHidden), direction, 3, "initial_h", state_dim()),
            .cell = part_of(node_.optional_tensor(kCell), direction, 3, "initial_c", state_dim()),
            .lengths = node_.optional_tensor(kLengths),
            .reverse = direction_ == 1 || direction == 1};
  }

  Invocation& node_;
  int direction_;
  bool is_batch_first_;
  std::span<const std::string> names_;
  std::span<const float> alphas_;  ///< Those not yet taken.
  std::span<const float> betas_;
  std::vector<std::string_view> defaults_;
  std::size_t activations_taken_ = 0;
};

Outputs rnn(Invocation& node) {
  Layer layer(node, {"tanh"});
  return layer.run(node.tensor(kInputWeight), node.tensor(kHiddenWeight),
                   [&](int /*direction*/, const auto&... operands) {
                     return nn::run_rnn(layer.next_clipped_activation(), operands...);
                   });
}

Outputs gru(Invocation& node) {
  Layer layer(node, {"sigmoid", "tanh"});
  const auto run_direction = [&](int /*direction*/, const auto&... operands) {
    const nn::GruCell cell{.gate = layer.next_clipped_activation(),
                           .candidate = layer.next_clipped_activation(),
                           .reset_place = 1,
                           .linear_before_reset = node.attributes.flag("linear_before_reset")};
    return nn::run_gru(cell, operands...);
  };
  return layer.run(node.tensor(kInputWeight), node.tensor(kHiddenWeight), run_direction);
}

Outputs lstm_with(Invocation& node, const Tensor& input_weight, const Tensor& hidden_weight) {
  Layer layer(node, {"sigmoid", "tanh", "tanh"});
  const auto run_direction = [&](int direction, const auto&... operands) {
    // As in ONNX Runtime, `clip` bounds the gates' sums and not the cell state.
    const nn::LstmCell cell{.gate = layer.next_clipped_activation(),
                            .candidate = layer.next_clipped_activation(),
                            .output = layer.next_activation(),
                            .places = {0, 2, 3, 1},
                            .couples_gates = node.attributes.flag("input_forget")};
    return nn::run_lstm(cell, operands...,
                        layer.part_of(node.optional_tensor(kPeepholes), direction, 2, "P"));
  };
  return layer.run(input_weight, hidden_weight, run_direction);
}

Outputs lstm(Invocation& node) {
  return lstm_with(node, node.tensor(kInputWeight), node.tensor(kHiddenWeight));
}

/// A weight of DynamicQuantizeLSTM as LSTM has it. It comes transposed, with a scale and a zero point for
/// each direction, or for each of its columns.
Tensor dequantized(const Invocation& node, int weight, int scale) {
  const Tensor codes = node.tensor(weight);
  require_rank(codes, 3, "a weight");
  require_integer(codes, "a weight");
  const auto for_each_column = [&](int input) {
    const Tensor x = astype(node.tensor(input), DType::Float32);
    if (x.shape() == Shape{codes.shape(0)}) return add_dims(x, 0, 2);
    if (x.shape() != Shape{codes.shape(0), codes.shape(2)})
      reject(ErrorKind::Value, "its input {} of shape {} does not fit a weight of shape {}", input, x.shape(),
             codes.shape());
    return add_dims(x, 0, 1);
  };
  return contiguous((astype(codes.mT(), DType::Float32) - for_each_column(scale + 1)) *
                    for_each_column(scale));
}

Prepared dequantize_weights(Invocation& node) {
  const std::vector<int> inputs{kInputWeight,  kInputScale,  kInputScale + 1,
                                kHiddenWeight, kHiddenScale, kHiddenScale + 1};
  if (!std::ranges::all_of(inputs, [&](int input) { return node.has(input); })) return {};
  const nn::RecurrentWeights weights{dequantized(node, kInputWeight, kInputScale),
                                     dequantized(node, kHiddenWeight, kHiddenScale)};
  eval(weights.input, weights.hidden);
  return {weights, inputs};
}

/// Only the weights are quantised here. ONNX Runtime also rounds the input and the state to 8 bits.
Outputs quantized_lstm(Invocation& node) {
  if (const auto* const weights = node.prepared<nn::RecurrentWeights>())
    return lstm_with(node, weights->input, weights->hidden);
  return lstm_with(node, dequantized(node, kInputWeight, kInputScale),
                   dequantized(node, kHiddenWeight, kHiddenScale));
}

}  // namespace

std::span<const Operator> recurrent_operators() {
  static constexpr Operator kRows[] = {
      {"DynamicQuantizeLSTM", quantized_lstm, kMicrosoft, dequantize_weights},
      {"GRU", gru},
      {"LSTM", lstm},
      {"RNN", rnn},
  };
  return kRows;
}

}  // namespace tarry::onnx
