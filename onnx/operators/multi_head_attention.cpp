// com.microsoft's MultiHeadAttention, and its Attention and QAttention, which begin with the projection.

#include <algorithm>

#include <fmt/ranges.h>

#include "onnx/operators/attention_core.h"
#include "onnx/operators/integer_products.h"
#include "ops/composing.h"
#include "tarry/nn.h"

namespace tarry::onnx {
namespace {

/// The keys that a padding mask lets through, as `[batch, 1, queries or 1, keys]`. The mask has a number for
/// each key, or for each query and key. Or it is a vector of where the keys end, and then of where they
/// start.
Tensor keys_let_through(const Tensor& mask, std::int64_t batch, std::int64_t keys) {
  require_integer(mask, "the mask");
  if (mask.ndim() == 2) return arrange(mask > 0, {0, kNewDim, kNewDim, 1});
  if (mask.ndim() == 3) return expand_dims(mask > 0, 1);
  if (mask.shape() != Shape{batch} && mask.shape() != Shape{2 * batch})
    reject(ErrorKind::Value, "Tarry does not support a mask of shape {} for a batch of {}", mask.shape(),
           batch);
  const Tensor places = primitive::iota(keys, mask.device());
  const auto bounds = [&](std::int64_t first) { return add_dims(range_of(mask, 0, first, batch), 0, 3); };
  return mask.size() == batch ? places < bounds(0) : (places < bounds(0)) & (places >= bounds(batch));
}

/// Adds the options that the three operators share. The keys and values include `past` earlier tokens.
Attended attend_with_masks(const Invocation& node, Attention attention, std::int64_t past,
                           const Tensor& padding, const Tensor& bias) {
  const Attributes& attributes = node.attributes;
  if (const double scale = attributes.real("scale", 0); scale != 0) attention.scale = scale;
  attention.first_position = past;
  if (const std::int64_t queries = attention.query.shape(2);
      attributes.flag("unidirectional") && queries > 1) {
    if (past + queries != attention.key.shape(2))
      reject(ErrorKind::Value, "unidirectional attention needs a new key for each query");
    attention.keys_after = 0;
  }
  if (bias.defined()) attention.mask = widen(bias);
  if (padding.defined()) {
    const Tensor is_let_through = keys_let_through(padding, attention.query.shape(0), attention.key.shape(2));
    const Tensor penalty = where(is_let_through, 0.0, attributes.real("mask_filter_value", -10000));
    attention.mask = bias.defined() ? attention.mask + penalty : penalty;
  }
  return attend(std::move(attention));
}

/// Attention over `[batch, tokens, queries + keys + values]`, with the keys and values stacked in one cache.
Outputs attend_to_projection(const Invocation& node, const Tensor& projected, const Tensor& padding,
                             const Tensor& cache, const Tensor& bias) {
  require_rank(projected, 3, "the input");
  const std::int64_t width = projected.shape(2);
  const std::span<const std::int64_t> given = node.attributes.integers("qkv_hidden_sizes");
  const Shape widths = given.size() == 3 ? Shape(given) : Shape::filled(3, width / 3);
  const auto is_in_range = [&](std::int64_t part) { return part > 0 && part < width; };
  if ((!given.empty() && given.size() != 3) || !std::ranges::all_of(widths, is_in_range) ||
      widths[0] + widths[1] + widths[2] != width) {
    reject(ErrorKind::Value, "a projection to {} features does not split by the qkv_hidden_sizes [{}]", width,
           fmt::join(given, ", "));
  }
  const auto part = [&](std::int64_t first, std::int64_t count) {
    return split_heads(range_of(projected, 2, first, count), node.attributes.integer("num_heads"));
  };
  Attention attention{.query = part(0, widths[0]),
                      .key = part(widths[0], widths[1]),
                      .value = part(widths[0] + widths[1], widths[2])};

  Datum present;
  if (cache.defined() || node.wants(1)) {
    Tensor both = stack({attention.key, attention.value});
    if (cache.defined()) {
      both = concat({cache, both}, 3);
      attention.key = drop_dims(range_of(both, 0, 0, 1), DimSet::of(0));
      attention.value = drop_dims(range_of(both, 0, 1, 1), DimSet::of(0));
    }
    present = both;
  }
  const std::int64_t past = cache.defined() ? cache.shape(3) : 0;
  return {merge_heads(attend_with_masks(node, std::move(attention), past, padding, bias).values), present};
}

Outputs attention(Invocation& node) {
  const Tensor projected = nn::linear(node.tensor(0), node.tensor(1).mT(), node.optional_tensor(2));
  return attend_to_projection(node, projected, node.optional_tensor(3), node.optional_tensor(4),
                              node.optional_tensor(5));
}

Outputs quantized_attention(Invocation& node) {
  const Tensor x = node.tensor(0);
  const IntegerWeight weight(node, 1, 7);
  const Tensor sums = integer_matmul({x, by_row(zero_point_of(node, 6), x)}, weight);
  const Tensor scale = by_row(node.tensor(3), x) * by_column(node.tensor(4), weight.values);
  return attend_to_projection(node, scale_sums(sums, scale, node.tensor(2)), node.optional_tensor(5),
                              node.optional_tensor(8), {});
}

/// The query, key and value of MultiHeadAttention, in any of their layouts, with their biases.
Attention heads_of(const Invocation& node) {
  const std::int64_t heads = node.attributes.integer("num_heads");
  std::vector<Tensor> parts;
  for (int input = 0; input < 3 && node.has(input); ++input) {
    const Tensor x = node.tensor(input);
    if (x.ndim() == 5 && x.shape(3) == 3 - input) {  // [batch, tokens, heads, parts, features]
      for (const Tensor& part : unstack(x, 3)) parts.push_back(swap_axes(part, 1, 2));
    } else {
      parts.push_back(x.ndim() == 4 && input > 0 ? x : split_heads(x, heads));
    }
  }
  if (parts.size() != 3) reject(ErrorKind::Value, "it needs one query, one key and one value");

  if (node.has(3)) {
    const Tensor bias = node.tensor(3);
    const auto width_of = [](const Tensor& x) { return x.shape(1) * x.shape(3); };
    if (bias.shape() != Shape{width_of(parts[0]) + width_of(parts[1]) + width_of(parts[2])})
      reject(ErrorKind::Value, "a bias of shape {} does not fit the query, key and value", bias.shape());
    // Keys and values that come by head are from a cache, and have had their bias.
    const int biased = node.has(1) && node.tensor(1).ndim() == 4 ? 1 : 3;
    for (std::int64_t first = 0; Tensor & x : std::span(parts).first(biased)) {
      x = x + reshape(range_of(bias, 0, first, width_of(x)), {x.shape(1), 1, x.shape(3)});
      first += width_of(x);
    }
  }
  return {.query = parts[0], .key = parts[1], .value = parts[2]};
}

Outputs multi_head_attention(Invocation& node) {
  if (node.has(6) != node.has(7)) reject(ErrorKind::Value, "it needs past_key and past_value, or neither");
  Attention attention = heads_of(node);
  const Tensor keys = attention.key = append_tokens(node.optional_tensor(6), attention.key);
  const Tensor values = attention.value = append_tokens(node.optional_tensor(7), attention.value);
  if (node.wants(3)) attention.wanted_scores = ScoresStage::Masked;
  const std::int64_t past = node.has(6) ? node.tensor(6).shape(2) : 0;
  const Attended attended =
      attend_with_masks(node, std::move(attention), past, node.optional_tensor(4), node.optional_tensor(5));
  return {merge_heads(attended.values), keys, values, attended.scores};
}

std::string lacking_option(const Outline& node) {
  if (node.attributes.flag("do_rotary")) return "do_rotary";
  return node.attributes.flag("past_present_share_buffer") ? "past_present_share_buffer" : "";
}

std::string lacking_input(const Outline& node) {
  if (node.has(8)) return "past_sequence_length";
  return node.has(9) ? "cache_indirection" : "";
}

}  // namespace

std::span<const Operator> multi_head_attention_operators() {
  static constexpr Operator kRows[] = {
      {.name = "Attention",
       .run = attention,
       .domain = kMicrosoft,
       .lacks = lacking_option,
       .weight_order = order_of_matrix},
      {.name = "MultiHeadAttention",
       .run = multi_head_attention,
       .domain = kMicrosoft,
       .lacks = lacking_input},
      {.name = "QAttention",
       .run = quantized_attention,
       .domain = kMicrosoft,
       .prepare = [](Invocation& node) { return IntegerWeight::prepare(node, 1, 7); },
       .lacks = lacking_option,
       .weight_order = order_of_matrix},
  };
  return kRows;
}

}  // namespace tarry::onnx
