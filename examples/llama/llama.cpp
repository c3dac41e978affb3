#include "llama/llama.h"

namespace examples {
namespace {

using tarry::Slice;

/// The input of one or more products. If they want it rounded to 8 bits, that is done once for them all.
class Input {
 public:
  Input(Tensor x, bool int8) : x_(std::move(x)), int8_(int8) {}

  Tensor times(const Llama::Projection& projection) {
    const auto* blocks = std::get_if<tarry::QuantizedTensor>(&projection.weight);
    if (blocks == nullptr || !int8_) return project(x_, projection.weight, projection.bias);
    if (!rounded_) rounded_ = quantize(x_, tarry::BlockFormat::Q8_0);
    return nn::linear(*rounded_, *blocks, projection.bias);
  }

 private:
  Tensor x_;
  bool int8_;
  std::optional<tarry::QuantizedTensor> rounded_;
};

/// One projection with the outputs of these, in `order`. Where only some have a bias, the others' is zero.
Llama::Projection side_by_side(const std::vector<Llama::Projection>& parts, const Tensor& order) {
  std::vector<Matrix> weights;
  std::vector<Tensor> biases;
  bool has_bias = false;
  for (const auto& [weight, bias] : parts) {
    const std::int64_t rows = std::visit([](const auto& matrix) { return matrix.shape()[0]; }, weight);
    weights.push_back(weight);
    biases.push_back(bias.defined() ? bias : tarry::zeros({rows}));
    has_bias |= bias.defined();
  }
  if (!has_bias) return {joined(weights, order)};
  const Tensor bias = take(concat(biases), order, 0);
  eval(bias);
  return {joined(weights, order), bias};
}

// What positions are divided by before they become angles. Any scaling but a linear one is refused.

double gguf_rope_factor(const Checkpoint& file) {
  // As in llama.cpp, the newer key comes first, 0 stands for 1, and a factor with no type is linear.
  const double factor = file.number("llama.rope.scaling.factor", file.number("llama.rope.scale_linear", 0));
  if (file.text("llama.rope.scaling.type", "linear") == "none") return 1;
  file.require("llama.rope.scaling.type", "linear");
  return factor != 0 ? factor : 1;
}

double config_rope_factor(const Checkpoint& file) {
  for (const std::string group : {"rope_scaling/", "rope_parameters/"}) {
    const std::string type = file.text(group + "rope_type", file.text(group + "type", "default"));
    if (type == "linear") return file.number(group + "factor");
    if (type != "default")
      file.fail(fmt::format("this example does not support the model's {}rope_type, {}", group, type));
  }
  return 1;
}

/// Call it when all that the model needs has been read.
void refuse_what_is_ignored(const Checkpoint& file) {
  file.require("hidden_act", "silu");
  file.require("rope_interleaved", false);
  for (const char* name :
       {"partial_rotary_factor", "rope_parameters/partial_rotary_factor", "llama.rope.scaling.attn_factor"})
    file.require(name, 1);
  for (const char* name : {"llama.expert_count", "llama.expert_used_count"}) file.require(name, 0);
  file.require("llama.attention.causal", true);
  file.require("llama.tensor_data_layout", "Meta AI original pth");
  file.refuse_unread_settings("llama.", {"rope.scaling.finetuned", "rope.scaling.original_context_length"});
  for (const char* group : {"rope_scaling/", "rope_parameters/"})
    file.refuse_unread_settings(group, {"original_max_position_embeddings"});
  file.refuse_unread_settings("quantization_config/");
  file.refuse_unread_weights("rotary_emb.inv_freq");  // Older files have this copy of the rates.
}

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

  const std::int64_t width = file.size(name("hidden_size", "llama.embedding_length"));
  const std::int64_t inner = file.size(name("intermediate_size", "llama.feed_forward_length"));
  const std::string words = name("model.embed_tokens.weight", "token_embd.weight");
  const std::string size_key = name("vocab_size", "llama.vocab_size");
  const std::int64_t vocabulary = file.has_setting(size_key) ? file.size(size_key) : file.rows(words);
  context_ = file.size(name("max_position_embeddings", "llama.context_length"));
  heads_ = file.size(name("num_attention_heads", "llama.attention.head_count"));
  key_heads_ = file.size(name("num_key_value_heads", "llama.attention.head_count_kv"), heads_);
  features_ = file.size(name("head_dim", "llama.attention.key_length"), width / heads_);
  file.require("llama.attention.value_length", features_);
  file.require("llama.rope.dimension_count", features_);
  eps_ = file.number(name("rms_norm_eps", "llama.attention.layer_norm_rms_epsilon"));

  const double base =
      file.number(name("rope_theta", "llama.rope.freq_base"), file.number("rope_parameters/rope_theta", 1e4));
  const double factor = file.is_gguf() ? gguf_rope_factor(file) : config_rope_factor(file);
  if (!(factor > 0)) file.fail(fmt::format("the rope scaling factor is {}", factor));
  Tensor rates = 1.0 / pow(base, tarry::arange(0.0, features_, 2) / features_) / factor;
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

  // Hugging Face's settings say which parts have a bias. In GGUF, any part may.
  const auto projection = [&](const std::string& part, const Shape& shape, bool needs_bias) {
    const bool has_bias = needs_bias || (file.is_gguf() && file.has_weight(part + ".bias"));
    return Projection{file.matrix(part + ".weight", shape),
                      has_bias ? file.floats(part + ".bias", {shape[0]}) : Tensor()};
  };
  const bool attention_bias = file.flag("attention_bias", false);
  const bool mlp_bias = file.flag("mlp_bias", false);

  words_ = file.matrix(words, {vocabulary, width});
  const std::string output = name("lm_head", "output");
  const bool is_tied = !file.has_weight(output + ".weight") && file.flag("tie_word_embeddings", true);
  output_ = is_tied ? Projection{words_} : projection(output, {vocabulary, width}, /*needs_bias=*/false);
  norm_ = file.floats(name("model.norm.weight", "output_norm.weight"), {width});
  for (int layer = 0; layer < file.size(name("num_hidden_layers", "llama.block_count")); ++layer) {
    const auto part = [&](const char* hugging_face, const char* gguf) {
      return fmt::format("{}.{}.{}", name("model.layers", "blk"), layer, name(hugging_face, gguf));
    };
    const auto heads = [&](const std::string& which, std::int64_t count) {
      return projection(which, {count * features_, width}, attention_bias);
    };
    blocks_.push_back(
        {.norm1 = file.floats(part("input_layernorm", "attn_norm") + ".weight", {width}),
         .qkv = side_by_side({heads(part("self_attn.q_proj", "attn_q"), heads_),
                              heads(part("self_attn.k_proj", "attn_k"), key_heads_),
                              heads(part("self_attn.v_proj", "attn_v"), key_heads_)},
                             order),
         .mix =
             projection(part("self_attn.o_proj", "attn_output"), {width, heads_ * features_}, attention_bias),
         .norm2 = file.floats(part("post_attention_layernorm", "ffn_norm") + ".weight", {width}),
         .gate = projection(part("mlp.gate_proj", "ffn_gate"), {inner, width}, mlp_bias),
         .up = projection(part("mlp.up_proj", "ffn_up"), {inner, width}, mlp_bias),
         .down = projection(part("mlp.down_proj", "ffn_down"), {width, inner}, mlp_bias)});
  }
  refuse_what_is_ignored(file);
}

}  // namespace examples
