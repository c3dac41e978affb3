#include <cmath>

#include "ops/composing.h"
#include "ops/gradients/blockwise.h"
#include "ops/nn/softmax.h"
#include "ops/spare_dims.h"
#include "ops/tuning.h"
#include "tarry/nn.h"

namespace tarry::nn {
namespace {

Tensor apply_masks(Tensor scores, const Tensor& mask, bool causal) {
  scores = masked_scores(scores, mask);
  if (!causal) return scores;
  const Tensor last_seen = positions(scores, scores.ndim() - 2) + (scores.shape(-1) - scores.shape(-2));
  return where(positions(scores, scores.ndim() - 1) <= last_seen, scores, -kInfinity);
}

Tensor attend_at_once(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                      const AttentionOptions& options) {
  const DType dtype = floating(promote(promote(query.dtype(), key.dtype()), value.dtype()));
  const double scale =
      options.scale.value_or(1 / std::sqrt(std::max<double>(1, static_cast<double>(query.shape(-1)))));
  const Tensor scores = apply_masks(wide_matmul(query, key.mT(), dtype) * scale, mask, options.causal);
  const Tensor weights = wide_softmax(scores, scores.ndim() - 1,
                                      mask.defined() || options.causal ? MaskedRows::Zero : MaskedRows::NaN);
  return primitive::cast(wide_matmul(weights, value, dtype), dtype);
}

enum class Axis : std::uint8_t { Queries, Keys, Features };

/// How the blocks of queries cut a tensor whose last two axes are these. An axis that broadcasts is not cut.
Tiling tiling_of(const Shape& shape, std::array<Axis, 2> axes, std::int64_t queries, std::int64_t keys,
                 bool causal) {
  const int rows = shape.rank() - 2;
  Tiling tiling{.overlaps = axes[0] != Axis::Queries || shape[rows] == 1};
  for (std::int64_t first = 0; first < queries; first += kQueriesInBlock) {
    const std::int64_t count = std::min(kQueriesInBlock, queries - first);
    Selection& part = tiling.parts.emplace_back(shape).keep(0, rows);
    for (const int dim : {rows, rows + 1}) {
      const Axis axis = shape[dim] == 1 ? Axis::Features : axes[dim - rows];
      if (axis == Axis::Queries) {
        part.range(dim, first, count);
      } else if (axis == Axis::Keys && causal) {
        // The causal mask is aligned to the last key, so each block drops the keys after its last query's.
        part.range(dim, 0, std::max<std::int64_t>(0, keys - (queries - first - count)));
      } else {
        part.keep(dim);
      }
    }
  }
  return tiling;
}

Tensor attend_in_blocks(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                        const AttentionOptions& options) {
  using enum Axis;
  const auto tiling = [&](const Shape& shape, Axis rows, Axis columns) {
    return tiling_of(shape, {rows, columns}, query.shape(-2), key.shape(-2), options.causal);
  };
  std::vector inputs{query, key, value};
  std::vector tilings{tiling(query.shape(), Queries, Features), tiling(key.shape(), Keys, Features),
                      tiling(value.shape(), Keys, Features)};
  if (mask.defined()) {
    inputs.push_back(add_dims(mask, std::max(0, 2 - mask.ndim()), 0));
    tilings.push_back(tiling(inputs.back().shape(), Queries, Keys));
  }
  const auto block =
      [unmasked = AttentionOptions{.causal = options.causal, .scale = options.scale}](List<Tensor> parts) {
        return std::vector{
            attend_at_once(parts[0], parts[1], parts[2], parts.size() > 3 ? parts[3] : Tensor(), unmasked)};
      };
  Shape shape{query.shape(-2), value.shape(-1)};
  for (const Tensor& input : inputs) {
    Shape leading = input.shape();
    leading[input.ndim() - 2] = leading[input.ndim() - 1] = 1;
    primitive::broadcast_into(shape, leading);
  }
  return blockwise(block, inputs, tilings, {tiling(shape, Queries, Features)})[0];
}

/// Attention where the leading axes broadcast.
Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
              const AttentionOptions& options) {
  const bool in_blocks =
      tracks(query, key, value, mask) && std::min(query.shape(-2), key.shape(-2)) > kMostTokensStored;
  return (in_blocks ? attend_in_blocks : attend_at_once)(query, key, value, mask, options);
}

std::int64_t heads_of(const Tensor& x) { return x.ndim() > 2 ? x.shape(-3) : 1; }

}  // namespace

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
  const bool is_grouped = heads != groups && heads != 1 && groups != 1;
  if (is_grouped && (groups == 0 || heads % groups != 0 || heads_of(value) != groups)) refuse();

  // Left to the two matmuls, the merging would put reshapes around the softmax.
  const int rank = std::max({query.ndim(), key.ndim(), value.ndim(), mask.defined() ? mask.ndim() : 0});
  if (!has_spare_dims(rank, is_grouped ? 2 : 1)) {
    return with_merged_batch({query, key, value, mask}, [&](List<Tensor> x) {
      AttentionOptions merged = options;
      merged.mask = x[3];
      return attention(x[0], x[1], x[2], merged);
    });
  }
  if (!is_grouped) return attend(query, key, value, mask, options);

  // Grouped-query attention: the query heads that share a key head get an axis of their own, along which keys
  // and values broadcast.
  const auto by_group = [&](const Tensor& x) -> Tensor {
    if (!x.defined() || x.ndim() < 3) return x;
    return heads_of(x) == heads ? split_dim(x, x.ndim() - 3, groups, heads / groups) : expand_dims(x, -3);
  };
  return flatten(attend(by_group(query), by_group(key), by_group(value), by_group(mask), options), -4, -3);
}

}  // namespace tarry::nn
