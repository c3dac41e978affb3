#pragma once

#include "common/generation.h"
#include "common/layers.h"

namespace examples {

/// A Llama, such as HuggingFaceTB/SmolLM2-135M-Instruct, from its folder or from a GGUF file.
class Llama final : public LanguageModel {
 public:
  /// With `int8_activations`, products with quantised weights round their other side to Q8_0, as llama.cpp
  /// does.
  explicit Llama(const CheckpointOptions& options, bool int8_activations = false);

  /// A matrix, and its bias if the model has one.
  struct Projection {
    Matrix weight;
    Tensor bias{};
  };

  std::int64_t context() const override { return context_; }
  KvCache make_cache(std::int64_t capacity) const override {
    return {std::ssize(blocks_), key_heads_, capacity, features_};
  }

 private:
  Tensor forward(const Tensor& tokens, Pass& pass, std::int64_t wanted) const override;

  struct Block {
    Tensor norm1;
    Projection qkv, mix;
    Tensor norm2;
    Projection gate, up, down;
  };

  std::int64_t context_;
  std::int64_t heads_;
  std::int64_t key_heads_;
  std::int64_t features_;
  double eps_;
  bool int8_activations_;
  /// `[position, 2, features / 2]`. The sines have the signs that a rotation gives them.
  Tensor cosines_, sines_;
  Matrix words_;
  Projection output_;
  Tensor norm_;
  std::vector<Block> blocks_;
};

}  // namespace examples
