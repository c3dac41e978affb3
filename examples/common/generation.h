#pragma once

#include <functional>
#include <vector>

#include "common/checkpoint.h"

namespace examples {

/// The keys and values of the tokens so far. After a pass that failed, make a new one.
struct KvCache {
  KvCache(std::int64_t layers, std::int64_t heads, std::int64_t capacity, std::int64_t features);

  /// Each layer's keys and then its values, as `[heads, capacity, features]`.
  std::vector<Tensor> sides;
  std::int64_t capacity;
  std::int64_t length = 0;
};

/// Some tokens on their way through a model. They write their own rows of the cache in place, and read the
/// rest through views.
struct Pass {
  /// Adds keys and values to a layer, and attends over it. The arguments are `[heads, tokens, features]`,
  /// where `query` may have more heads and fewer tokens.
  Tensor attend(std::size_t layer, const Tensor& query, const Tensor& key, const Tensor& value);

  std::vector<Tensor>& sides;
  tarry::Index positions;
  std::int64_t visible;  ///< How much of the cache is read.
  nn::AttentionOptions masking;
};

/// Any number of threads may share one, each with a cache of its own.
class LanguageModel {
 public:
  LanguageModel();
  LanguageModel(const LanguageModel&) = delete;
  LanguageModel& operator=(const LanguageModel&) = delete;
  virtual ~LanguageModel() = default;

  virtual std::int64_t context() const = 0;
  virtual KvCache make_cache(std::int64_t capacity) const = 0;

  /// Reads a vector of token ids after those in the cache, and gives the logits after the last `wanted`.
  /// Throws if they do not fit.
  Tensor read(const Tensor& tokens, KvCache& cache, std::int64_t wanted = 1) const;

 private:
  virtual Tensor forward(const Tensor& tokens, Pass& pass, std::int64_t wanted) const = 0;

  /// The captured pass of one token. It gives the new sides, and then the logits.
  std::function<std::vector<Tensor>(Tensor token, Tensor position, std::vector<Tensor> sides,
                                    std::int64_t visible)>
      step_;
};

struct Sampling {
  double temperature = 0;  ///< 0 takes the likeliest token.
  std::int64_t top_k = 0;  ///< 0 keeps all.
  double top_p = 1;
  std::uint64_t seed = 0;
};

/// A token for each row of `logits`. It is recorded like the model, so the logits never leave the device.
Tensor sample(const Tensor& logits, const Sampling& sampling, const tarry::random::Generator& generator);

struct Generation {
  std::vector<std::int64_t> tokens;
  double prompt_seconds = 0;  ///< Up to the first token.
  double decode_seconds = 0;  ///< For the others.
};

/// The `count` tokens that follow the prompt. It overwrites what the cache held.
Generation generate(const LanguageModel& model, KvCache& cache, const std::vector<std::int64_t>& prompt,
                    std::int64_t count, const Sampling& sampling = {});

/// Compiles the kernels for prompts of up to `longest` tokens, and for the steps after them.
void warm_up(const LanguageModel& model, KvCache& cache, std::int64_t longest, const Sampling& sampling = {});

}  // namespace examples
