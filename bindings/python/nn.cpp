// `tarry.nn`, but for the activations of one operand, which are in elementwise.cpp, and for windows.cpp.

#include "tarry/nn.h"

#include "precision.h"

namespace tarry::python {
namespace {

void define_norms(nb::module_& module) {
  const auto weight = "weight"_a = nb::none();
  const auto bias = "bias"_a = nb::none();
  module.def("layer_norm", together(located(nn::layer_norm)), "x"_a, weight, bias, "eps"_a = 1e-5,
             "Over the last axis, or as many last axes as `weight` has.");
  module.def("rms_norm", together(located(nn::rms_norm)), "x"_a, weight, "eps"_a = 1e-6,
             "`x` over its root mean square.");
  module.def("group_norm", together(located(nn::group_norm)), "x"_a, "groups"_a, weight, bias, "eps"_a = 1e-5,
             "`x` is `[batch, channels, ...]`.");
  module.def("instance_norm", together(located(nn::instance_norm)), "x"_a, weight, bias, "eps"_a = 1e-5,
             "`x` is `[batch, channels, ...]`. Each channel of each example is normalised by itself.");
  module.def("batch_norm", together(located(nn::batch_norm)), "x"_a, "mean"_a = nb::none(),
             "variance"_a = nb::none(), weight, bias, "eps"_a = 1e-5,
             "`x` is `[batch, channels, ...]`. Without `mean` and `variance`, uses the batch's.");
}

void define_transformer_layers(nb::module_& module) {
  module.def("linear", together(located(nn::linear)), "x"_a, "weight"_a, "bias"_a = nb::none(),
             "`x` is `[..., in]` and `weight` is `[out, in]`.");
  module.def("embedding", located(nn::embedding), "indices"_a, "table"_a,
             "The rows of `table` at `indices`.");
  module.def(
      "rope", together([](const Tensor& x, const Operand& positions, double base, std::string_view pairs) {
        const CallSite site = here().named("rope");
        return nn::rope(x, positions, base,
                        static_cast<nn::RopePairs>(choice(pairs, {"halves", "neighbours"}, site)), site);
      }),
      "x"_a, "positions"_a = 0, "base"_a = 10000.0, "pairs"_a = "halves",
      "Rotary embedding of `[..., tokens, features]`, in 'halves' or 'neighbours'.\n\n"
      "`positions` is the first token's position, or a tensor of them all.");
  module.def(
      "attention",
      together([](const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                  bool causal, std::optional<double> scale) {
        return nn::attention(query, key, value, {mask, causal, scale}, here());
      }),
      "query"_a, "key"_a, "value"_a, "mask"_a = nb::none(), nb::kw_only(), "causal"_a = false,
      "scale"_a = nb::none(),
      "Each is `[..., heads, tokens, features]`, and the heads of `key` and `value` may divide the "
      "query's.\n\n"
      "A bool mask is true where a key is allowed, and a float mask is added. `causal` is aligned to the "
      "last key.");
}

Tensor cross_entropy(const Tensor& logits, const Tensor& targets, std::string_view reduction,
                     std::optional<std::int64_t> ignore_index, double label_smoothing) {
  const CallSite site = here().named("cross_entropy");
  const auto reduce = static_cast<nn::Reduction>(choice(reduction, {"mean", "sum", "none"}, site));
  return nn::cross_entropy(logits, targets, {reduce, ignore_index, label_smoothing}, site);
}

}  // namespace

void define_nn(nb::module_& tarry) {
  nb::module_ module = nb::borrow<nb::module_>(tarry.attr("nn"));
  module.def("leaky_relu", located(nn::leaky_relu), "x"_a, "slope"_a = 0.01,
             "`x`, times `slope` where it is negative.");
  module.def("elu", located(nn::elu), "x"_a, "alpha"_a = 1.0,
             "`x`, or `alpha * expm1(x)` where it is negative.");
  module.def("softmax", located(nn::softmax), "x"_a, "axis"_a = -1,
             "`exp(x)`, scaled to sum to 1 along an axis.");
  module.def("log_softmax", located(nn::log_softmax), "x"_a, "axis"_a = -1, "The logarithm of `softmax`.");
  module.def("dropout", located(nn::dropout), "x"_a, "p"_a, "generator"_a = nb::none(),
             "Zeroes each element with probability `p`, and scales the others by `1 / (1 - p)`.");
  module.def("cross_entropy", together(cross_entropy), "logits"_a, "targets"_a, nb::kw_only(),
             "reduction"_a = "mean", "ignore_index"_a.none() = nn::LossOptions().ignore_index,
             "label_smoothing"_a = 0.0,
             "Classes are on the last axis. `targets` holds class indices, or probabilities.");
  define_norms(module);
  define_transformer_layers(module);
}

}  // namespace tarry::python
