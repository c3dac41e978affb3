// The recurrent layers of `tarry.nn`.

#include "tarry/recurrent.h"

#include <nanobind/stl/tuple.h>

#include "precision.h"

namespace tarry::python {

void define_recurrent(nb::module_& tarry) {
  nb::module_ module = nb::borrow<nb::module_>(tarry.attr("nn"));
  const auto define = [&](const char* name, auto function, const auto&... rest) {
    module.def(name, together(function), "x"_a, "input_weight"_a, "hidden_weight"_a,
               "input_bias"_a = nb::none(), "hidden_bias"_a = nb::none(), nb::kw_only(),
               "hidden"_a = nb::none(), "lengths"_a = nb::none(), "reverse"_a = false, rest...);
  };
  define(
      "lstm",
      [](const Tensor& x, const Tensor& input_weight, const Tensor& hidden_weight, const Tensor& input_bias,
         const Tensor& hidden_bias, const Tensor& hidden, const Tensor& lengths, bool reverse,
         const Tensor& cell) {
        const nn::RecurrentResult result = nn::lstm(x, {input_weight, hidden_weight, input_bias, hidden_bias},
                                                    {hidden, cell, lengths, reverse}, here());
        return std::tuple(result.output, result.hidden, result.cell);
      },
      "cell"_a = nb::none(),
      "One LSTM layer over `[steps, batch, in]`. Gives the output, and the last hidden and cell states.");
  define(
      "gru",
      [](const Tensor& x, const Tensor& input_weight, const Tensor& hidden_weight, const Tensor& input_bias,
         const Tensor& hidden_bias, const Tensor& hidden, const Tensor& lengths, bool reverse) {
        const nn::RecurrentResult result = nn::gru(x, {input_weight, hidden_weight, input_bias, hidden_bias},
                                                   {hidden, {}, lengths, reverse}, here());
        return std::tuple(result.output, result.hidden);
      },
      "One GRU layer over `[steps, batch, in]`. Gives the output and the last state.");
  define(
      "rnn",
      [](const Tensor& x, const Tensor& input_weight, const Tensor& hidden_weight, const Tensor& input_bias,
         const Tensor& hidden_bias, const Tensor& hidden, const Tensor& lengths, bool reverse,
         std::string_view nonlinearity) {
        const CallSite site = here().named("rnn");
        const nn::RecurrentResult result =
            nn::rnn(x, {input_weight, hidden_weight, input_bias, hidden_bias}, {hidden, {}, lengths, reverse},
                    static_cast<nn::Nonlinearity>(choice(nonlinearity, {"tanh", "relu"}, site)), site);
        return std::tuple(result.output, result.hidden);
      },
      "nonlinearity"_a = "tanh",
      "One plain recurrent layer over `[steps, batch, in]`, with 'tanh' or 'relu'. Gives the output and the "
      "last state.");
}

}  // namespace tarry::python
