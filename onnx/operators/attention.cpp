// The standard's attention operators, and its write to a KV cache.

#include "onnx/operators/attention_core.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"

namespace tarry::onnx {
namespace {

std::optional<double> scale_of(const Attributes& attributes) {
  return attributes.has("scale") ? std::optional(attributes.real("scale")) : std::nullopt;
}

DType softmax_dtype(const Invocation& node) {
  const DType dtype = node.attributes.dtype("softmax_precision", working(node.tensor(0).dtype()));
  require_float(dtype);
  return dtype;
}

std::optional<std::int64_t> window_side(const Attributes& attributes, const char* name) {
  const std::int64_t size = attributes.integer(name, -1);
  require_at_least(size, -1, name);
  return size >= 0 ? std::optional(size) : std::nullopt;
}

/// A mask that is too short hides the keys past its end.
Tensor mask_for(const Invocation& node, std::int64_t keys) {
  Tensor mask = node.tensor(3);
  if (is_integer(mask.dtype())) mask = astype(mask, node.tensor(0).dtype());
  const bool broadcasts = mask.ndim() == 0 || (mask.shape(-1) == 1 && node.opset() < 24);
  if (broadcasts || mask.shape(-1) >= keys) return mask;
  const Scalar hidden = is_float(mask.dtype()) ? Scalar(-kInfinity) : Scalar(false);
  return pad(mask, {{.after = keys - mask.shape(-1)}}, PadMode::Constant, hidden);
}

Outputs attention(Invocation& node) {
  const Attributes& attributes = node.attributes;
  if (node.has(4) != node.has(5)) reject(ErrorKind::Value, "it needs past_key and past_value, or neither");
  if (node.has(4) && node.has(6)) reject(ErrorKind::Value, "it cannot have both a past and nonpad_kv_seqlen");
  const bool heads_are_merged = node.tensor(0).ndim() == 3;
  const auto by_head = [&](int input, const char* heads) {
    const Tensor x =
        heads_are_merged ? split_heads(node.tensor(input), attributes.integer(heads)) : node.tensor(input);
    require_rank(x, 4, "an input whose heads are apart");
    return x;
  };
  const Tensor query = by_head(0, "q_num_heads");
  const Tensor key = append_tokens(node.optional_tensor(4), by_head(1, "kv_num_heads"));
  const Tensor value = append_tokens(node.optional_tensor(5), by_head(2, "kv_num_heads"));

  Attention attention{.query = query,
                      .key = key,
                      .value = value,
                      .scale = scale_of(attributes),
                      .softcap = attributes.real("softcap", 0),
                      .keys_before = window_side(attributes, "left_window_size"),
                      .keys_after = window_side(attributes, "right_window_size"),
                      .softmax_in_float64 = softmax_dtype(node) == DType::Float64};
  if (attributes.flag("is_causal")) attention.keys_after = 0;
  if (node.has(3)) attention.mask = mask_for(node, key.shape(2));
  if (node.has(4)) attention.first_position = node.tensor(4).shape(2);
  if (node.has(6)) {
    attention.key_counts = batch_vector(node.tensor(6), query.shape(0), "nonpad_kv_seqlen");
    attention.first_position = attention.key_counts - query.shape(2);
  }
  const std::int64_t stage = attributes.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > static_cast<int>(ScoresStage::Weights))
    reject(ErrorKind::Value, "there is no qk_matmul_output_mode {}", stage);
  if (node.wants(3)) attention.wanted_scores = static_cast<ScoresStage>(stage);

  const auto [values, scores] = attend(std::move(attention));
  return {heads_are_merged ? merge_heads(values) : values, key, value, scores};
}

Outputs flex_attention(Invocation& node) {
  const DType dtype = softmax_dtype(node);
  const auto modifier = [&](const char* name) -> std::function<Tensor(const Tensor&)> {
    if (!node.attributes.has(name)) return nullptr;
    return [&node, name, dtype](const Tensor& scores) {
      const Data results = node.run_graph(name, {astype(scores, dtype)});
      if (results.size() != 1 || !results[0].is_tensor() || results[0].shape() != scores.shape())
        reject(ErrorKind::Value, "its {} must give one tensor of shape {}", name, scores.shape());
      return astype(results[0].tensor(), dtype);
    };
  };
  return attend({.query = node.tensor(0),
                 .key = node.tensor(1),
                 .value = node.tensor(2),
                 .scale = scale_of(node.attributes),
                 .softmax_in_float64 = dtype == DType::Float64,
                 .modify_scores = modifier("score_mod"),
                 .modify_weights = modifier("prob_mod")})
      .values;
}

Outputs tensor_scatter(Invocation& node) {
  const Tensor cache = node.tensor(0);
  const Tensor tokens = astype(node.tensor(1), cache.dtype());
  const bool is_circular = node.attributes.choice("mode", {"linear", "circular"}) == 1;
  const int dim = dim_of(node.attributes.integer("axis", -2), cache.shape());
  if (dim == 0) reject(ErrorKind::Value, "its axis cannot be the batch's");
  require_rank(tokens, cache.ndim(), "the update");
  const std::int64_t capacity = cache.shape(dim);
  const std::int64_t count = tokens.shape(dim);
  Shape written = cache.shape();
  written[dim] = count;
  if (tokens.shape() != written || count > capacity)
    reject(ErrorKind::Value, "an update of shape {} does not fit a cache of shape {}", tokens.shape(),
           cache.shape());

  if (!node.has(2)) return primitive::update(cache, tokens, Selection::along(cache.shape(), dim, 0, count));
  const Tensor places = positions_from(batch_vector(node.tensor(2), cache.shape(0), "write_indices"), count);
  return write_tokens(cache, tokens, is_circular ? places % capacity : places, dim);
}

}  // namespace

std::span<const Operator> attention_operators() {
  static constexpr Operator kRows[] = {
      {"Attention", attention},
      {"FlexAttention", flex_attention, "ai.onnx.preview"},
      {"TensorScatter", tensor_scatter},
  };
  return kRows;
}

}  // namespace tarry::onnx
