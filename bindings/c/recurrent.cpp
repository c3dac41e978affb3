#include "boundary.h"

using namespace tarry;
using namespace tarry::c;

namespace {

/// Runs a layer, and stores as many of its output, hidden state and cell state as there are `outs`.
tarry_status run_layer(std::initializer_list<tarry_out> outs, tarry_in x, const tarry_recurrent& layer,
                       const auto& run, const char* function = __builtin_FUNCTION()) {
  nn::RecurrentResult result;
  const auto compute = [&] {
    for (tarry_out out : outs) required(out);
    result = run(tensor(x),
                 nn::RecurrentWeights{tensor(layer.input_weight), tensor(layer.hidden_weight),
                                      optional_tensor(layer.input_bias), optional_tensor(layer.hidden_bias)},
                 nn::RecurrentOptions{optional_tensor(layer.hidden), optional_tensor(layer.cell),
                                      optional_tensor(layer.lengths), layer.reverse});
  };
  tarry_status status = guarded(compute, function);
  const Tensor* const parts[] = {&result.output, &result.hidden, &result.cell};
  for (std::size_t place = 0; status == TARRY_OK && place < outs.size(); ++place)
    status = produce(outs.begin()[place], [&] { return *parts[place]; }, function);
  return status;
}

}  // namespace

tarry_status tarry_lstm(tarry_out output, tarry_out hidden, tarry_out cell, tarry_in x,
                        tarry_recurrent layer) {
  return run_layer({output, hidden, cell}, x, layer,
                   [](const auto&... operands) { return nn::lstm(operands..., kNoSite); });
}

tarry_status tarry_gru(tarry_out output, tarry_out hidden, tarry_in x, tarry_recurrent layer) {
  return run_layer({output, hidden}, x, layer,
                   [](const auto&... operands) { return nn::gru(operands..., kNoSite); });
}

tarry_status tarry_rnn(tarry_out output, tarry_out hidden, tarry_in x, tarry_recurrent layer, bool relu) {
  return run_layer({output, hidden}, x, layer, [relu](const auto&... operands) {
    return nn::rnn(operands..., relu ? nn::Nonlinearity::Relu : nn::Nonlinearity::Tanh, kNoSite);
  });
}
