#pragma once

#include "common/generation.h"
#include "common/layers.h"

namespace examples {

/// GPT-2, such as openai-community/gpt2 or distilbert/distilgpt2.
class Gpt2 final : public LanguageModel {
 public:
  explicit Gpt2(const CheckpointOptions& options)
      : Gpt2(Checkpoint(
            options,
            {{"n_embd", 64}, {"n_head", 4}, {"n_layer", 2}, {"n_positions", 1024}, {"vocab_size", 200}})) {}

  std::int64_t context() const override { return positions_.shape(0); }
  KvCache make_cache(std::int64_t capacity) const override {
    return {std::ssize(blocks_), heads_, capacity, width_ / heads_};
  }

 private:
  Tensor forward(const Tensor& tokens, Pass& pass, std::int64_t wanted) const override {
    Tensor x = embed(tokens, words_) + positions_[pass.positions];
    for (std::size_t layer = 0; layer < blocks_.size(); ++layer) {
      const Block& block = blocks_[layer];
      const tarry::NameScope layer_scope(fmt::format("layer {}", layer));
      {
        const tarry::NameScope scope("attention");
        const std::vector<Tensor> qkv = split(split_heads(block.qkv(block.norm1(x)), 3 * heads_), 3);
        x = x + block.mix(merge_heads(pass.attend(layer, qkv[0], qkv[1], qkv[2])));
      }
      const tarry::NameScope scope("mlp");
      x = x + block.down(nn::gelu_tanh(block.up(block.norm2(x))));
    }
    return project(norm_(x[tarry::Slice{-wanted}]), words_);
  }

  /// GPT-2 stores its matrices as `[in, out]`.
  struct Affine {
    Affine(const Checkpoint& file, const std::string& name, std::int64_t in, std::int64_t out)
        : weight(file.plain_matrix(name + ".weight", {in, out})), bias(file.floats(name + ".bias", {out})) {}
    /// Reports and errors then name the caller's line, and not this one.
    Tensor operator()(const Tensor& x, tarry::CallSite site = tarry::CallSite()) const {
      return tarry::add(matmul(x, weight, site), bias, site);
    }

    Tensor weight;
    Tensor bias;
  };

  struct Block {
    LayerNorm norm1;
    Affine qkv;
    Affine mix;
    LayerNorm norm2;
    Affine up;
    Affine down;
  };

  explicit Gpt2(const Checkpoint& file)
      : Gpt2(file, file.has_weight("transformer.wte.weight") ? "transformer." : "",
             file.number("layer_norm_epsilon", 1e-5)) {}

  Gpt2(const Checkpoint& file, const std::string& root, double eps)
      : width_(file.size("n_embd")),
        heads_(file.size("n_head")),
        words_(file.matrix(root + "wte.weight", {file.size("vocab_size"), width_})),
        positions_(file.floats(root + "wpe.weight", {file.size("n_positions"), width_})),
        norm_(file, root + "ln_f", width_, eps) {
    file.require("activation_function", "gelu_new");
    file.require("scale_attn_weights", true);
    file.require("scale_attn_by_inverse_layer_idx", false);
    file.require("tie_word_embeddings", true);
    const std::int64_t inner = file.size("n_inner", 4 * width_);
    for (int layer = 0; layer < file.size("n_layer"); ++layer) {
      const std::string at = fmt::format("{}h.{}.", root, layer);
      blocks_.push_back({.norm1{file, at + "ln_1", width_, eps},
                         .qkv{file, at + "attn.c_attn", width_, 3 * width_},
                         .mix{file, at + "attn.c_proj", width_, width_},
                         .norm2{file, at + "ln_2", width_, eps},
                         .up{file, at + "mlp.c_fc", width_, inner},
                         .down{file, at + "mlp.c_proj", inner, width_}});
    }
  }

  std::int64_t width_;
  std::int64_t heads_;
  Matrix words_;
  Tensor positions_;
  LayerNorm norm_;
  std::vector<Block> blocks_;
};

}  // namespace examples
