#pragma once

#include <vector>

#include "common/checkpoint.h"

namespace examples {

/// The keys and values of the tokens so far. Each step writes its own rows in place, and reads the rest
/// through views.
class KvCache {
 public:
  KvCache(std::int64_t layers, std::int64_t heads, std::int64_t capacity, std::int64_t features);

  /// Where the tokens of the present step are. Throws if they do not fit.
  tarry::Slice extend(std::int64_t tokens);
  void clear() { step_ = {0, 0}; }

  /// Adds the step's keys and values to a layer, and attends over all of it.
  /// The arguments are `[heads, tokens, features]`, where `query` may have more heads and fewer tokens.
  Tensor attend(std::size_t layer, const Tensor& query, const Tensor& key, const Tensor& value);

 private:
  std::vector<Tensor> keys_;
  std::vector<Tensor> values_;
  tarry::Slice step_{0, 0};
};

/// Any number of threads may share one, each with a cache of its own.
class LanguageModel {
 public:
  virtual ~LanguageModel() = default;

  virtual std::int64_t context() const = 0;
  virtual KvCache make_cache(std::int64_t capacity) const = 0;
  /// Reads a vector of token ids after those in the cache. Returns the logits after the last `wanted` of
  /// them.
  virtual Tensor forward(const Tensor& tokens, KvCache& cache, std::int64_t wanted = 1) const = 0;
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

/// The `count` tokens that follow the prompt. It starts by clearing the cache.
Generation generate(const LanguageModel& model, KvCache& cache, const std::vector<std::int64_t>& prompt,
                    std::int64_t count, const Sampling& sampling = {});

/// Compiles the kernels for prompts of up to `longest` tokens, and for the steps after them.
void warm_up(const LanguageModel& model, KvCache& cache, std::int64_t longest, const Sampling& sampling = {});

}  // namespace examples
