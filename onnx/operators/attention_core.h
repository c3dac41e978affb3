#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <variant>

#include "onnx/datum.h"

// What all the attention operators compute. Each of them only lays out its inputs, and fills in `Attention`.

namespace tarry::onnx {

/// From `[batch, tokens, heads * features]` to `[batch, heads, tokens, features]`.
Tensor split_heads(const Tensor& x, std::int64_t heads);
Tensor merge_heads(const Tensor& x);
/// A cache of `[batch, heads, tokens, features]`, which may be undefined, and then more tokens.
Tensor append_tokens(const Tensor& cache, const Tensor& tokens);
/// The cache with `tokens` written along `dim` at `places`, which is `[batch, tokens]`. If the cache is
/// donated, nothing else of it is touched.
Tensor write_tokens(const Tensor& cache, const Tensor& tokens, const Tensor& places, int dim);
/// `count` positions for each of the batch, from its own first: `[batch]` gives `[batch, count]`.
Tensor positions_from(const Tensor& first, std::int64_t count);
/// An input that has an integer for each of the batch, as an int64 vector.
Tensor batch_vector(const Tensor& x, std::int64_t batch, const char* what);

/// The stages of the scores, in order.
enum class ScoresStage : std::uint8_t { Scaled, Capped, Masked, Weights };

struct Attention {
  // These are `[batch, heads, tokens, features]`. The heads of keys and values divide the query's.
  Tensor query{};
  Tensor key{};
  Tensor value{};

  std::optional<double> scale{};  ///< By default `1 / sqrt(features)`.
  double softcap = 0;             ///< If positive, a score becomes `softcap * tanh(score / softcap)`.
  Tensor mask{};                  ///< As in `nn::attention`.

  /// The first query's position among the keys: one for all the batch, or a vector.
  std::variant<std::int64_t, Tensor> first_position = 0;
  /// How many keys a query sees before and after its own position. Causal attention sees 0 after.
  std::optional<std::int64_t> keys_before{};
  std::optional<std::int64_t> keys_after{};
  /// For each of the batch, how many keys and values are real. The others may hold anything, even NaN.
  Tensor key_counts{};

  /// For each head, a score that takes part in the softmax and has no value.
  Tensor sinks{};
  bool softmax_in_float64 = false;
  std::function<Tensor(const Tensor&)> modify_scores{};
  std::function<Tensor(const Tensor&)> modify_weights{};
  std::optional<ScoresStage> wanted_scores{};
};

/// In the query's dtype. A query that sees no key gives 0.
struct Attended {
  Tensor values;  ///< `[batch, heads, queries, features]`.
  Datum scores;   ///< `[batch, heads, queries, keys]`, if they were wanted.
};

Attended attend(Attention attention);

}  // namespace tarry::onnx
