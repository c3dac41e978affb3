#include "llama/llama.h"

namespace examples {
namespace {

using tarry::Slice;

/// The input of one or more products. If they want it rounded to 8 bits, that is done once for them all.
class Input {
 public:
  Input(Tensor x, bool int8) : x_(std::move(x)), int8_(int8) {}

  Tensor times(const Matrix& matrix) {
    const auto* blocks = std::get_if<tarry::QuantizedTensor>(&matrix);
    if (blocks == nullptr || !int8_) return project(x_, matrix);
    if (!rounded_) rounded_ = quantize(x_, tarry::BlockFormat::Q8_0);
    return nn::linear(*rounded_, *blocks);
  }

 private:
  Tensor x_;
  bool int8_;
  std::optional<tarry::QuantizedTensor> rounded_;
};

}  // namespace

Tensor Llama::forward(const Tensor& tokens, Pass& pass, std::int64_t wanted) const {
  const Tensor cosines = cosines_[pass.positions];
  const Tensor sines = sines_[pass.positions];
  const auto rotated = [&](const Tensor& heads) {
    const Tensor halves = reshape(heads, {heads.shape(0), tokens.size(), 2, features_ / 2});
    return flatten(halves * cosines + flip(halves, -2) * sines, -2, -1);
  };
  const auto input = [&](Tensor x) { return Input(std::move(x), int8_activations_); };

  Tensor x = embed(tokens, words_);
  for (std::size_t layer = 0; layer < blocks_.size(); ++layer) {
    const Block& block = blocks_[layer];
    const Tensor qkv =
        split_heads(input(nn::rms_norm(x, block.norm1, eps_)).times(block.qkv), heads_ + 2 * key_heads_);
    Tensor query = rotated(qkv[Slice{0, heads_}]);
    const Tensor key = rotated(qkv[Slice{heads_, -key_heads_}]);
    const Tensor value = qkv[Slice{-key_heads_}];
    if (&block == &blocks_.back()) {  // Of the other tokens, later steps need only the keys and values.
      x = x[Slice{-wanted}];
      query = query[{Slice{}, Slice{-wanted}}];
    }
    x = x + input(merge_heads(pass.attend(layer, query, key, value))).times(block.mix);

    Input normed = input(nn::rms_norm(x, block.norm2, eps_));
    const Tensor gate = nn::silu(normed.times(block.gate));
    x = x + input(gate * normed.times(block.up)).times(block.down);
  }
  return input(nn::rms_norm(x, norm_, eps_)).times(output_);
}

Llama::Llama(const CheckpointOptions& options, bool int8_activations) : int8_activations_(int8_activations) {
  const Checkpoint file(options, {{"hidden_size", 64},
                                  {"intermediate_size", 96},
                                  {"max_position_embeddings", 2048},
                                  {"num_attention_heads", 4},
                                  {"num_hidden_layers", 2},
                                  {"num_key_value_heads", 2},
                                  {"rms_norm_eps", 1e-5},
                                  {"vocab_size", 200}});
  const auto name = [&](const char* hugging_face, const char* gguf) {
    return file.is_gguf() ? gguf : hugging_face;
  };
  file.require(name("model_type", "general.architecture"), "llama");
  file.require("hidden_act", "silu");
  for (const char* bias : {"attention_bias", "mlp_bias"}) file.require(bias, false);
  for (const char* kind : {"rope_scaling/type", "rope_scaling/rope_type", "rope_parameters/rope_type"}) {
    file.require(kind, "default");
  }
  file.require("llama.rope.scaling.type", "none");

  const std::int64_t width = file.size(name("hidden_size", "llama.embedding_length"));
  const std::int64_t inner = file.size(name("intermediate_size", "llama.feed_forward_length"));
  const std::int64_t vocabulary = file.size(name("vocab_size", "llama.vocab_size"));
  context_ = file.size(name("max_position_embeddings", "llama.context_length"));
  heads_ = file.size(name("num_attention_heads", "llama.attention.head_count"));
  key_heads_ = file.size(name("num_key_value_heads", "llama.attention.head_count_kv"), heads_);
  features_ = file.size(name("head_dim", "llama.attention.key_length"), width / heads_);
  eps_ = file.number(name("rms_norm_eps", "llama.attention.layer_norm_rms_epsilon"));

  const double base =
      file.number(name("rope_theta", "llama.rope.freq_base"), file.number("rope_parameters/rope_theta", 1e4));
  Tensor rates = 1.0 / pow(base, tarry::arange(0.0, features_, 2) / features_);
  if (file.has_weight("rope_freqs.weight")) rates /= file.floats("rope_freqs.weight", rates.shape());
  const Tensor angles = reshape(tarry::arange(context_), {-1, 1}) * rates;
  cosines_ = tarry::stack({cos(angles), cos(angles)}, /*axis=*/1);
  sines_ = tarry::stack({-sin(angles), sin(angles)}, /*axis=*/1);
  eval(cosines_, sines_);

  // Feature i turns with the one half a head away. GGUF has made the two neighbours, which is undone here.
  Tensor order = tarry::arange((heads_ + 2 * key_heads_) * features_);
  const Slice turned{0, (heads_ + key_heads_) * features_};
  if (file.is_gguf())
    slice_assign(order, turned, flatten(reshape(order[turned], {-1, features_ / 2, 2}).mT()));
  eval(order);

  words_ = file.matrix(name("model.embed_tokens.weight", "token_embd.weight"), {vocabulary, width});
  const std::string output = name("lm_head.weight", "output.weight");
  output_ = file.has_weight(output) ? file.matrix(output, {vocabulary, width}) : words_;
  norm_ = file.floats(name("model.norm.weight", "output_norm.weight"), {width});
  for (int layer = 0; layer < file.size(name("num_hidden_layers", "llama.block_count")); ++layer) {
    const auto part = [&](const char* hugging_face, const char* gguf) {
      return fmt::format("{}.{}.{}.weight", name("model.layers", "blk"), layer, name(hugging_face, gguf));
    };
    blocks_.push_back(
        {.norm1 = file.floats(part("input_layernorm", "attn_norm"), {width}),
         .qkv = joined({file.matrix(part("self_attn.q_proj", "attn_q"), {heads_ * features_, width}),
                        file.matrix(part("self_attn.k_proj", "attn_k"), {key_heads_ * features_, width}),
                        file.matrix(part("self_attn.v_proj", "attn_v"), {key_heads_ * features_, width})},
                       order),
         .mix = file.matrix(part("self_attn.o_proj", "attn_output"), {width, heads_ * features_}),
         .norm2 = file.floats(part("post_attention_layernorm", "ffn_norm"), {width}),
         .gate = file.matrix(part("mlp.gate_proj", "ffn_gate"), {inner, width}),
         .up = file.matrix(part("mlp.up_proj", "ffn_up"), {inner, width}),
         .down = file.matrix(part("mlp.down_proj", "ffn_down"), {width, inner})});
  }
}

}  // namespace examples
