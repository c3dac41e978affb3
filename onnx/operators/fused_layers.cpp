// The layers that ONNX Runtime's optimizer fuses by hand. Here they are taken apart again.

#include "onnx/operators/delegation.h"
#include "onnx/operators/operator.h"
#include "onnx/operators/quantization.h"
#include "ops/composing.h"
#include "tarry/nn.h"

namespace tarry::onnx {
namespace {

double epsilon_of(const Invocation& node) { return node.attributes.real("epsilon", 1e-12); }

/// `x` in the working dtype, plus an input if the node has it.
Tensor plus(const Tensor& x, const Invocation& node, int input) {
  if (!node.has(input)) return widen(x);
  require_broadcasts_to(node.tensor(input).shape(), x.shape());
  return widen(x) + node.tensor(input);
}

Tensor weight_of_norm(const Invocation& node, int input) {
  require_rank(node.tensor(input), 1, "gamma");
  return node.tensor(input);
}

Outputs skip_layer_norm(Invocation& node) {
  const Tensor x = node.tensor(0);
  const Tensor total = plus(plus(x, node, 1), node, 4);
  const Tensor y = nn::layer_norm(total, weight_of_norm(node, 2), node.optional_tensor(3), epsilon_of(node));
  Outputs outputs{narrow(y, x), {}, {}, narrow(total, x)};
  if (node.wants(1)) outputs[1] = mean(total, -1, /*keepdims=*/true);
  if (node.wants(2)) outputs[2] = rsqrt(var(total, -1, 0, /*keepdims=*/true) + epsilon_of(node));
  return outputs;
}

Outputs skip_rms_norm(Invocation& node) {
  const Tensor x = node.tensor(0);
  const Tensor total = plus(plus(x, node, 1), node, 3);
  const Tensor y = nn::rms_norm(total, weight_of_norm(node, 2), epsilon_of(node));
  Outputs outputs{narrow(y, x), {}, {}, narrow(total, x)};
  if (node.wants(1) || node.wants(2)) {
    const Tensor scale = rsqrt(mean(square(total), -1, /*keepdims=*/true) + epsilon_of(node));
    outputs[1] = zeros_like(scale);
    outputs[2] = scale;
  }
  return outputs;
}

/// `decode` gives the values of an input, or of some of its rows.
Outputs embed_and_normalise(const Invocation& node, const Tensor& position_ids, const auto& decode) {
  const Tensor words = node.tensor(0);
  require_rank(words, 2, "input_ids");
  const auto rows_of = [&](int table, const Tensor& ids) {
    return decode(table, nn::embedding(ids, node.tensor(table)));
  };
  const Tensor first = rows_of(2, words);
  const auto add = [&](const Tensor& total, const Tensor& rows) {
    require_broadcasts_to(rows.shape(), total.shape());
    return total + rows;
  };
  Tensor total = add(widen(first), rows_of(3, position_ids.defined() ? position_ids : positions(words, 1)));
  if (node.has(1) || node.has(4)) total = add(total, rows_of(4, node.tensor(1)));
  const Tensor y =
      nn::layer_norm(total, decode(5, weight_of_norm(node, 5)), decode(6, node.tensor(6)), epsilon_of(node));
  const Tensor lengths = node.has(7)
                             ? sum(broadcast_to(node.tensor(7), words.shape()) == 1, 1, false, DType::Int32)
                             : zeros({words.shape(0)}, DType::Int32, node.device());
  return {narrow(y, first), lengths, narrow(total, first)};
}

Outputs embed_layer_norm(Invocation& node) {
  return embed_and_normalise(node, node.optional_tensor(8), [](int, const Tensor& values) { return values; });
}

/// Inputs 2 to 6 are quants. Their scales are inputs 8 to 12, and their zero points 13 to 17.
Outputs quantized_embed_layer_norm(Invocation& node) {
  return embed_and_normalise(node, {}, [&](int input, const Tensor& quants) {
    return dequantize_linear(quants, reshape(node.tensor(input + 6), {}),
                             reshape(node.tensor(input + 11), {}));
  });
}

Outputs gelu(Invocation& node) { return nn::gelu(node.tensor(0)); }
Outputs bias_gelu(Invocation& node) {
  return narrow(nn::gelu(plus(node.tensor(0), node, 1)), node.tensor(0));
}
Outputs fast_gelu(Invocation& node) {
  return narrow(nn::gelu_tanh(plus(node.tensor(0), node, 1)), node.tensor(0));
}

Outputs quick_gelu(Invocation& node) {
  const Tensor x = widen(node.tensor(0));
  const double alpha = node.attributes.real("alpha", 1.702);
  return narrow(alpha == 1 ? nn::silu(x) : x * nn::sigmoid(x * alpha), node.tensor(0));
}

Outputs fused_matmul(Invocation& node) {
  const auto operand = [&](int input, const char* moves_batch, const char* transposes) {
    Tensor x = node.tensor(input);
    require_float(x.dtype());
    if (node.attributes.flag(moves_batch)) x = moveaxis(x, 0, -2);
    return node.attributes.flag(transposes) && x.ndim() > 1 ? x.mT() : x;
  };
  const Tensor a = operand(0, "transBatchA", "transA");
  const Tensor product = wide_matmul(a, operand(1, "transBatchB", "transB"), a.dtype());
  const double alpha = node.attributes.real("alpha", 1);
  return narrow(alpha == 1 ? product : product * alpha, a);
}

/// The activation that the node names, if it names one.
Tensor activate(Invocation& node, const Tensor& x, std::vector<AttributeMessage> parameters) {
  if (!node.attributes.has("activation")) return x;
  node.attributes.choice("activation",
                         {"Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Selu", "Sigmoid",
                          "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  constexpr std::int64_t kOpsetWithBoundsAsAttributes = 10;
  return run_standard(node.attributes.text("activation"), {x}, Attributes(std::move(parameters)), node,
                      kOpsetWithBoundsAsAttributes);
}

Outputs fused_gemm(Invocation& node) {
  const Attributes& attributes = node.attributes;
  std::vector<AttributeMessage> parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (const std::string own = "activation_" + name; attributes.has(own))
      parameters.push_back({name, static_cast<float>(attributes.real(own))});
  }
  const Tensor y = run_standard("Gemm", {node.datum(0), node.datum(1), node.datum(2)}, attributes, node);
  return activate(node, y, std::move(parameters));
}

Outputs fused_conv(Invocation& node) {
  const std::span<const float> numbers = node.attributes.reals("activation_params");
  const bool is_clip = node.attributes.text("activation", "") == "Clip";
  std::vector<AttributeMessage> parameters;
  if (!numbers.empty()) parameters.push_back({is_clip ? "min" : "alpha", numbers[0]});
  if (numbers.size() > 1) parameters.push_back({is_clip ? "max" : "beta", numbers[1]});
  const Tensor y = run_standard("Conv", {node.datum(0), node.datum(1), node.datum(2)}, node.attributes, node);
  return activate(node, narrow(plus(y, node, 3), y), std::move(parameters));
}

}  // namespace

std::span<const Operator> fused_layers_operators() {
  static constexpr Operator kRows[] = {
      {"BiasGelu", bias_gelu, kMicrosoft},
      {"EmbedLayerNormalization", embed_layer_norm, kMicrosoft},
      {"FastGelu", fast_gelu, kMicrosoft},
      {.name = "FusedConv", .run = fused_conv, .domain = kMicrosoft, .weight_order = order_of_filters},
      {.name = "FusedGemm", .run = fused_gemm, .domain = kMicrosoft, .weight_order = order_of_matrix},
      {.name = "FusedMatMul", .run = fused_matmul, .domain = kMicrosoft, .weight_order = order_of_matrix},
      {"Gelu", gelu, kMicrosoft},
      {"QEmbedLayerNormalization", quantized_embed_layer_norm, kMicrosoft},
      {"QuickGelu", quick_gelu, kMicrosoft},
      {"SkipLayerNormalization", skip_layer_norm, kMicrosoft},
      {"SkipSimplifiedLayerNormalization", skip_rms_norm, kMicrosoft},
  };
  return kRows;
}

}  // namespace tarry::onnx
