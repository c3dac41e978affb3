#pragma once

#include <vector>

#include "common/layers.h"

namespace examples {

/// A BERT that embeds sentences, such as sentence-transformers/all-MiniLM-L6-v2.
class MiniLm {
 public:
  explicit MiniLm(const CheckpointOptions& options)
      : MiniLm(Checkpoint(options, {{"hidden_size", 64},
                                    {"intermediate_size", 96},
                                    {"layer_norm_eps", 1e-12},
                                    {"max_position_embeddings", 64},
                                    {"num_attention_heads", 4},
                                    {"num_hidden_layers", 2},
                                    {"type_vocab_size", 2},
                                    {"vocab_size", 200}})) {}

  /// A vector of length 1 for each sentence. Both are `[sentences, tokens]`, and `mask` is 0 at the padding.
  Tensor operator()(const Tensor& ids, const Tensor& mask) const {
    const Tensor present = mask != 0;
    const Tensor visible = expand_dims(present, {1, 2});
    Tensor x = norm_(embed(ids, words_) + types_[0] + positions_[tarry::Slice{0, ids.shape(1)}]);
    for (const Block& block : blocks_) {
      const std::vector<Tensor> qkv = split(split_heads(block.qkv(x), 3 * heads_), 3, /*axis=*/1);
      x = block.norm1(x + block.mix(merge_heads(nn::attention(qkv[0], qkv[1], qkv[2], {.mask = visible}))));
      x = block.norm2(x + block.down(nn::gelu(block.up(x))));
    }
    // The mean and the sum of the tokens point the same way.
    const Tensor total = sum(where(expand_dims(present, -1), x, 0), /*axes=*/1);
    return total / maximum(norm(total, 2, -1, /*keepdims=*/true), 1e-12);
  }

 private:
  struct Block {
    Linear qkv, mix;
    LayerNorm norm1;
    Linear up, down;
    LayerNorm norm2;
  };

  explicit MiniLm(const Checkpoint& file)
      : MiniLm(file, file.size("hidden_size"), file.number("layer_norm_eps")) {}

  MiniLm(const Checkpoint& file, std::int64_t width, double eps)
      : heads_(file.size("num_attention_heads")),
        words_(file.matrix("embeddings.word_embeddings.weight", {file.size("vocab_size"), width})),
        types_(file.floats("embeddings.token_type_embeddings.weight", {file.size("type_vocab_size"), width})),
        positions_(file.floats("embeddings.position_embeddings.weight",
                               {file.size("max_position_embeddings"), width})),
        norm_(file, "embeddings.LayerNorm", width, eps) {
    file.require("model_type", "bert");
    file.require("hidden_act", "gelu");
    file.require("position_embedding_type", "absolute");
    const std::int64_t inner = file.size("intermediate_size");
    for (int layer = 0; layer < file.size("num_hidden_layers"); ++layer) {
      const std::string at = fmt::format("encoder.layer.{}.", layer);
      const auto part = [&](const char* name) {
        return Linear(file, at + "attention.self." + name, width, width);
      };
      blocks_.push_back({.qkv{part("query"), part("key"), part("value")},
                         .mix{file, at + "attention.output.dense", width, width},
                         .norm1{file, at + "attention.output.LayerNorm", width, eps},
                         .up{file, at + "intermediate.dense", width, inner},
                         .down{file, at + "output.dense", inner, width},
                         .norm2{file, at + "output.LayerNorm", width, eps}});
    }
  }

  std::int64_t heads_;
  Matrix words_;
  Tensor types_;
  Tensor positions_;
  LayerNorm norm_;
  std::vector<Block> blocks_;
};

}  // namespace examples
