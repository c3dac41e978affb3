#include "onnx/operators/attention_core.h"

#include <algorithm>
#include <cmath>

#include "ops/composing.h"
#include "ops/nn/softmax.h"
#include "tarry/indexing.h"
#include "tarry/nn.h"

namespace tarry::onnx {
namespace {

constexpr int kBatch = 0;
constexpr int kHeads = 1;
constexpr int kTokens = 2;
constexpr int kFeatures = 3;

void check(const Attention& attention) {
  for (const Tensor* x : {&attention.query, &attention.key, &attention.value}) {
    require_rank(*x, 4, "each of the query, the key and the value");
    require_float(x->dtype());
  }
  const Shape& query = attention.query.shape();
  const Shape& key = attention.key.shape();
  const Shape& value = attention.value.shape();
  if (key[kHeads] == 0 || query[kHeads] % key[kHeads] != 0 ||
      key != Shape{query[kBatch], value[kHeads], value[kTokens], query[kFeatures]} ||
      value[kBatch] != query[kBatch]) {
    reject(ErrorKind::Value, "a query, key and value of shapes {}, {} and {} do not fit", query, key, value);
  }
  if (attention.mask.defined())
    require_broadcasts_to(attention.mask.shape(),
                          {query[kBatch], query[kHeads], query[kTokens], key[kTokens]});
  if (attention.sinks.defined()) require_broadcasts_to(attention.sinks.shape(), {query[kHeads]});
}

/// Makes the mask hide the keys that are not `seen` too.
void restrict_mask(Tensor& mask, const Tensor& seen) {
  if (!mask.defined()) {
    mask = seen;
  } else {
    mask = is_float(mask.dtype()) ? where(seen, mask, -kInfinity) : seen & mask;
  }
}

void mask_outside_window(Attention& attention) {
  if (!attention.keys_before && !attention.keys_after) return;
  const Tensor among_queries = positions(attention.query, kTokens);
  const auto* const by_batch = std::get_if<Tensor>(&attention.first_position);
  const Tensor own = by_batch != nullptr ? among_queries + add_dims(*by_batch, 0, 3)
                                         : among_queries + std::get<std::int64_t>(attention.first_position);
  const Tensor distance = positions(attention.key, kTokens).mT() - own;
  if (attention.keys_before) restrict_mask(attention.mask, distance >= -*attention.keys_before);
  if (attention.keys_after) restrict_mask(attention.mask, distance <= *attention.keys_after);
}

void mask_padding(Attention& attention) {
  if (!attention.key_counts.defined()) return;
  const Tensor is_real = positions(attention.key, kTokens) < add_dims(attention.key_counts, 0, 3);
  restrict_mask(attention.mask, is_real.mT());
  // Neither a weight of 0 nor a score of minus infinity would cancel a NaN.
  attention.value = where(is_real, attention.value, 0);
  if (is_float(attention.mask.dtype())) attention.key = where(is_real, attention.key, 0);
}

/// Whether the window is the one that `nn::attention` calls causal.
bool is_causal_to_last_key(const Attention& attention) {
  const auto* const first = std::get_if<std::int64_t>(&attention.first_position);
  return !attention.keys_before && attention.keys_after == 0 && first != nullptr &&
         *first + attention.query.shape(kTokens) == attention.key.shape(kTokens);
}

bool needs_scores(const Attention& attention) {
  return attention.softcap > 0 || attention.sinks.defined() || attention.modify_scores ||
         attention.modify_weights || attention.wanted_scores || attention.softmax_in_float64;
}

Tensor softmax_with_sinks(const Tensor& scores, const Tensor& sinks) {
  const Tensor sink = add_dims(astype(sinks, scores.dtype()), 0, 2);
  const Tensor shift =
      maximum(primitive::reduce(ScalarOp::Maximum, scores, DimSet::of(3), scores.dtype()), sink);
  const Tensor weights = exp(scores - shift);
  return weights * (1 / (sum(weights, -1, /*keepdims=*/true) + exp(sink - shift)));
}

/// The steps of `nn::attention`, with more between them.
Attended attend_by_stages(const Attention& attention) {
  const DType dtype = attention.query.dtype();
  const std::int64_t sharers = attention.query.shape(kHeads) / attention.key.shape(kHeads);
  const auto for_each_head = [&](const Tensor& x) { return repeat(x, sharers, kHeads); };
  Datum wanted;
  Tensor scores;
  const auto reach = [&](ScoresStage stage) {
    if (stage == attention.wanted_scores) wanted = astype(scores, dtype);
  };

  const double features = std::max<double>(1, static_cast<double>(attention.query.shape(kFeatures)));
  scores = wide_matmul(attention.query, for_each_head(attention.key).mT(), dtype) *
           attention.scale.value_or(1 / std::sqrt(features));
  reach(ScoresStage::Scaled);
  if (attention.softcap > 0) scores = tanh(scores / attention.softcap) * attention.softcap;
  reach(ScoresStage::Capped);
  scores = nn::masked_scores(scores, attention.mask);
  reach(ScoresStage::Masked);

  if (attention.softmax_in_float64) scores = astype(scores, DType::Float64);
  if (attention.modify_scores) scores = widen(attention.modify_scores(scores));
  scores = attention.sinks.defined() ? softmax_with_sinks(scores, attention.sinks)
                                     : nn::wide_softmax(scores, 3, nn::MaskedRows::Zero);
  if (attention.modify_weights) scores = attention.modify_weights(scores);
  reach(ScoresStage::Weights);
  const Tensor weights = astype(scores, working(dtype));
  return {astype(wide_matmul(weights, for_each_head(attention.value), dtype), dtype), wanted};
}

}  // namespace

Tensor split_heads(const Tensor& x, std::int64_t heads) {
  require_rank(x, 3, "an input whose heads are merged");
  if (heads < 1 || x.shape(2) % heads != 0)
    reject(ErrorKind::Value, "the last axis of shape {} does not split into {} heads", x.shape(), heads);
  return swap_axes(split_dim(x, 2, heads, x.shape(2) / heads), 1, 2);
}

Tensor merge_heads(const Tensor& x) { return flatten(swap_axes(x, 1, 2), 2, 3); }

Tensor append_tokens(const Tensor& cache, const Tensor& tokens) {
  return cache.defined() ? concat({cache, tokens}, kTokens) : tokens;
}

Tensor write_tokens(const Tensor& cache, const Tensor& tokens, const Tensor& places, int dim) {
  Shape dims = Shape::filled(cache.ndim(), kNewDim);
  dims[0] = 0;
  dims[dim] = 1;
  return scatter(cache, arrange(from_start_only(places), dims), tokens, dim);
}

Tensor positions_from(const Tensor& first, std::int64_t count) {
  return add_dims(first, 0, 1) + primitive::iota(count, first.device());
}

Tensor batch_vector(const Tensor& x, std::int64_t batch, const char* what) {
  require_integer(x, what);
  if (x.size() != batch)
    reject(ErrorKind::Value, "{} has the shape {}, but the batch is {}", what, x.shape(), batch);
  return astype(x.ndim() == 1 ? x : flatten(x), DType::Int64);
}

Attended attend(Attention attention) {
  check(attention);
  const bool by_stages = needs_scores(attention);
  const bool causal = !by_stages && is_causal_to_last_key(attention);
  if (!causal) mask_outside_window(attention);
  mask_padding(attention);
  if (by_stages) return attend_by_stages(attention);
  const Tensor values = nn::attention(attention.query, attention.key, attention.value,
                                      {.mask = attention.mask, .causal = causal, .scale = attention.scale});
  return {astype(values, attention.query.dtype()), {}};
}

}  // namespace tarry::onnx
