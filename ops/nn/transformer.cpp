// The layers that transformers are made of.

#include <cmath>

#include "ops/composing.h"
#include "ops/nn/softmax.h"
#include "tarry/indexing.h"
#include "tarry/nn.h"

namespace tarry::nn {
namespace {

Tensor apply_masks(Tensor scores, const Tensor& mask, bool causal) {
  if (mask.defined()) {
    scores = is_float(mask.dtype()) ? scores + astype(mask, scores.dtype()) : where(mask, scores, -kInfinity);
  }
  if (!causal) return scores;
  const Tensor last_seen = positions(scores, scores.ndim() - 2) + (scores.shape(-1) - scores.shape(-2));
  return where(positions(scores, scores.ndim() - 1) <= last_seen, scores, -kInfinity);
}

/// Attention where the leading axes broadcast.
Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
              const AttentionOptions& options) {
  const DType dtype = floating(promote(promote(query.dtype(), key.dtype()), value.dtype()));
  const double scale =
      options.scale.value_or(1 / std::sqrt(std::max<double>(1, static_cast<double>(query.shape(-1)))));
  const Tensor scores = apply_masks(wide_matmul(query, key.mT(), dtype) * scale, mask, options.causal);
  const Tensor weights = wide_softmax(scores, scores.ndim() - 1,
                                      mask.defined() || options.causal ? MaskedRows::Zero : MaskedRows::NaN);
  return primitive::cast(wide_matmul(weights, value, dtype), dtype);
}

std::int64_t heads_of(const Tensor& x) { return x.ndim() > 2 ? x.shape(-3) : 1; }

}  // namespace

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, CallSite site) {
  const Call call(site, "linear", x, weight);
  if (weight.ndim() != 2 || x.ndim() == 0 || x.shape().back() != weight.shape().back()) {
    reject(ErrorKind::Value, "an input of shape {} does not fit a weight of shape {}", x.shape(),
           weight.shape());
  }
  const DType dtype = promote(x.dtype(), weight.dtype());
  const Tensor product = wide_matmul(x, weight.mT(), dtype);
  if (!bias.defined()) return primitive::cast(product, dtype);
  require_broadcasts_to(bias.shape(), product.shape());
  return primitive::cast(product + bias, is_float(dtype) ? dtype : promote(dtype, bias.dtype()));
}

Tensor embedding(const Tensor& indices, const Tensor& table, CallSite site) {
  const Call call(site, "embedding", indices, table);
  require_rank(table, 2, "the table");
  return take(table, indices, 0);
}

Tensor rope(const Tensor& x, const Operand& positions, double base, RopePairs pairs, CallSite site) {
  const Call call(site, "rope", x);
  require_min_rank(x, positions.tensor() != nullptr ? 1 : 2);
  const int last = x.ndim() - 1;
  const std::int64_t features = x.shape(last);
  if (features % 2 != 0) reject(ErrorKind::Value, "the last axis of shape {} must be even", x.shape());
  const DType dtype = working(x.dtype());
  const auto count = [&](std::int64_t size) { return astype(primitive::iota(size, x.device()), dtype); };

  const Tensor times = positions.tensor() != nullptr ? astype(*positions.tensor(), dtype)
                                                     : count(x.shape(last - 1)) + positions;
  Shape tokens = x.shape();
  tokens.erase(last);
  require_broadcasts_to(times.shape(), tokens);

  // Each pair gets an axis of its own, along which a flip finds a feature's partner.
  const bool halves = pairs == RopePairs::Halves;
  const Tensor paired =
      halves ? split_dim(widen(x), last, 2, features / 2) : split_dim(widen(x), last, features / 2, 2);
  const Tensor frequencies = 1 / pow(base, count(features / 2) * 2 / features);
  const Tensor angles = add_dims(times, 0, 2) * add_dims(frequencies, 0, halves ? 0 : 1);
  const Tensor signs = add_dims(count(2) * 2 - 1, 0, halves ? 1 : 0);
  const Tensor turned = paired * cos(angles) + flip(paired, halves ? -2 : -1) * (sin(angles) * signs);
  return narrow(flatten(turned, -2, -1), x);
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options,
                 CallSite site) {
  const Call call(site, "attention", query, key, value);
  const auto refuse = [&] {
    reject(ErrorKind::Value, "a query, key and value of shapes {}, {} and {} do not fit", query.shape(),
           key.shape(), value.shape());
  };
  if (std::min({query.ndim(), key.ndim(), value.ndim()}) < 2) refuse();
  if (query.shape(-1) != key.shape(-1) || key.shape(-2) != value.shape(-2)) refuse();
  const Tensor& mask = options.mask;
  const std::int64_t heads = heads_of(query);
  const std::int64_t groups = heads_of(key);
  if (mask.defined()) {
    if (is_integer(mask.dtype()))
      reject(ErrorKind::Type, "the mask must be bool or float, not {}", mask.dtype());
    Shape scores = query.shape();
    scores[query.ndim() - 1] = key.shape(-2);
    broadcast_shapes(mask.shape(), scores);
  }
  if (heads == groups || heads == 1 || groups == 1) return attend(query, key, value, mask, options);

  // The query heads that share a key head get an axis of their own, along which keys and values broadcast.
  if (groups == 0 || heads % groups != 0 || heads_of(value) != groups) refuse();
  const auto by_group = [&](const Tensor& x) -> Tensor {
    if (!x.defined() || x.ndim() < 3) return x;
    return heads_of(x) == heads ? split_dim(x, x.ndim() - 3, groups, heads / groups) : expand_dims(x, -3);
  };
  return flatten(attend(by_group(query), by_group(key), by_group(value), by_group(mask), options), -4, -3);
}

}  // namespace tarry::nn
