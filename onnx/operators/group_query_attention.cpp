// com.microsoft's GroupQueryAttention: rotary embedding, a write to the KV cache, and causal attention.
//
// The cache grows if it is shorter than total_sequence_length, and otherwise keeps its shape and is written
// in place. Only that length decides a shape. The positions come from seqlens_k, which stays a tensor.

#include "onnx/operators/attention_core.h"
#include "onnx/operators/operator.h"
#include "onnx/operators/rotary.h"
#include "ops/composing.h"
#include "tarry/indexing.h"
#include "tarry/nn.h"

namespace tarry::onnx {
namespace {

enum Input : std::uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositionIds,
  kBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

std::string lacking_option(const Outline& node) {
  const Attributes& attributes = node.attributes;
  if (node.has(kKeyScale) || node.has(kValueScale) || attributes.text("k_quant_type", "NONE") != "NONE" ||
      attributes.text("v_quant_type", "NONE") != "NONE")
    return "a quantised KV cache";
  if (attributes.flag("sliding_window_cache")) return "sliding_window_cache";
  if (node.has(kQueryLengths)) return "query_seqlens";
  return node.gives(3) ? "output_qk" : "";
}

/// The query, and the new keys and values.
Attention heads_of(const Invocation& node) {
  const std::int64_t heads = node.attributes.integer("num_heads");
  const std::int64_t groups = node.attributes.integer("kv_num_heads");
  if (node.has(kKey) || node.has(kValue)) {
    return {.query = split_heads(node.tensor(kQuery), heads),
            .key = split_heads(node.tensor(kKey), groups),
            .value = split_heads(node.tensor(kValue), groups)};
  }
  require_at_least(heads, 1, "num_heads");
  require_at_least(groups, 1, "kv_num_heads");
  const Tensor packed = split_heads(node.tensor(kQuery), add_sizes(heads, multiply_sizes(2, groups)));
  return {.query = range_of(packed, 1, 0, heads),
          .key = range_of(packed, 1, heads, groups),
          .value = range_of(packed, 1, heads + groups, groups)};
}

void normalise_heads(const Invocation& node, Attention& attention) {
  if (!node.has(kQueryNorm) && !node.has(kKeyNorm)) return;
  const auto normalise = [&](Tensor& x, Input weight, const char* epsilon) {
    require_rank(node.tensor(weight), 1, "the weight of a norm");
    x = nn::rms_norm(x, node.tensor(weight),
                     node.attributes.real(epsilon, node.attributes.real("qk_norm_epsilon", 1e-6)));
  };
  normalise(attention.query, kQueryNorm, "q_norm_epsilon");
  normalise(attention.key, kKeyNorm, "k_norm_epsilon");
}

/// Where the new tokens go among all `total`.
struct Step {
  Step(Invocation& node, const Shape& query)
      : total(node.number(kTotalLength).to_int64()),
        count(query[2]),
        lengths(batch_vector(node.tensor(kLastPositions), query[0], "seqlens_k") + 1) {
    require_at_least(total, count, "total_sequence_length");
    if (is_first()) {
      places = add_dims(primitive::iota(count, node.device()), 1, 0);
    } else {
      first = maximum(lengths - count, 0);
      // The look-up makes a place past the total an error, even where the cache has room for it.
      places = take(primitive::iota(total, node.device()), positions_from(first, count), 0);
    }
  }

  /// A first prompt starts at 0, and the shorter ones of its batch are padded at their ends.
  bool is_first() const { return count == total; }

  std::int64_t total;
  std::int64_t count;
  Tensor lengths;  ///< For each of the batch, with the new tokens.
  Tensor first;    ///< Undefined for a first prompt.
  Tensor places;
};

void turn_heads(const Invocation& node, const Step& step, Attention& attention) {
  if (!node.attributes.flag("do_rotary")) return;
  Tensor positions = node.has(kPositionIds) ? node.tensor(kPositionIds) : step.places;
  if (node.has(kPositionIds) && step.is_first())
    positions = positions_from(slice(flatten(positions), 0, 0, 1), step.count);
  const Rotation rotation = Rotation::look_up(node.tensor(kCosines), node.tensor(kSines), positions);
  for (Tensor* x : {&attention.query, &attention.key})
    *x = rotation.turn(*x, node.attributes.flag("rotary_interleaved"));
}

/// The cache's next version. It may be undefined for a first prompt.
Tensor with_tokens(Tensor cache, const Tensor& tokens, const Step& step) {
  if (tokens.shape(2) != step.count)
    reject(ErrorKind::Value, "it has {} queries, and {} new keys or values", step.count, tokens.shape(2));
  Shape shape = tokens.shape();
  shape[2] = cache.defined() && cache.ndim() == 4 ? cache.shape(2) : 0;
  if (cache.defined() && (cache.shape() != shape || cache.dtype() != tokens.dtype())) {
    reject(ErrorKind::Value, "a {} cache of shape {} does not fit {} tokens of shape {}", cache.dtype(),
           cache.shape(), tokens.dtype(), tokens.shape());
  }
  const std::int64_t capacity = shape[2];
  if (capacity < step.total - step.count) {
    reject(ErrorKind::Value, "a cache of {} and {} new tokens are fewer than the total_sequence_length of {}",
           capacity, step.count, step.total);
  }
  if (step.is_first()) {
    if (capacity <= step.total) return tokens;
    return primitive::update(cache, tokens, Selection::along(shape, 2, 0, step.count));
  }
  if (capacity < step.total) cache = pad(cache, {{.after = step.total - capacity}, {}});
  return write_tokens(cache, tokens, step.places, 2);
}

void set_options(const Invocation& node, const Step& step, Attention& attention) {
  const Attributes& attributes = node.attributes;
  if (const double scale = attributes.real("scale", 0); scale != 0) attention.scale = scale;
  attention.softcap = attributes.real("softcap", 0);
  const bool is_causal = attributes.flag("causal", true);
  if (is_causal) attention.keys_after = 0;
  // The window counts the query's own token.
  if (const std::int64_t window = attributes.integer("local_window_size", -1); window != -1) {
    require_at_least(window, 1, "local_window_size");
    attention.keys_before = window - 1;
  }
  if (!step.is_first()) attention.first_position = step.first;
  // In a causal first prompt, only the padding's own queries see the padding.
  if (!step.is_first() || !is_causal) attention.key_counts = step.lengths;
  if (node.has(kBias)) attention.mask = widen(slice(node.tensor(kBias), -1, 0, step.total));
  attention.sinks = node.optional_tensor(kSinks);
  if (!node.has(kSinks) && attributes.integer("smooth_softmax", 0) == 1)
    attention.sinks = zeros({}, DType::Float32, node.device());
}

Outputs group_query_attention(Invocation& node) {
  Attention attention = heads_of(node);
  const Step step(node, attention.query.shape());
  normalise_heads(node, attention);
  turn_heads(node, step, attention);
  const Tensor keys = with_tokens(node.optional_tensor(kPastKey), attention.key, step);
  const Tensor values = with_tokens(node.optional_tensor(kPastValue), attention.value, step);
  attention.key = range_of(keys, 2, 0, step.total);
  attention.value = range_of(values, 2, 0, step.total);
  set_options(node, step, attention);
  return {merge_heads(attend(std::move(attention)).values), keys, values};
}

}  // namespace

std::span<const Operator> group_query_attention_operators() {
  static constexpr Operator kRows[] = {{.name = "GroupQueryAttention",
                                        .run = group_query_attention,
                                        .domain = kMicrosoft,
                                        .lacks = lacking_option}};
  return kRows;
}

}  // namespace tarry::onnx
