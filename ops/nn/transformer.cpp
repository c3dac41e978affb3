// The layers that transformers are made of, but for attention.

#include "ops/composing.h"
#include "ops/gradients/gradient_sum.h"
#include "ops/nn/rope.h"
#include "ops/spare_dims.h"
#include "tarry/indexing.h"
#include "tarry/nn.h"

namespace tarry::nn {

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
  // With the VJP of `take`, the tape would hold the converted indices, and a kernel would store them.
  const auto vjp = [indices](GradientSum& own, List<GradientSum*> sums) {
    const Tensor grad = own.total();
    sums[0]->add_at(primitive::reshape(from_start_only(indices), {indices.size(), 1}), 0,
                    primitive::reshape(grad, {indices.size(), grad.shape(-1)}));
  };
  return with_gradient(take(detach(table), from_start_only(indices), 0), {&table}, vjp);
}

Tensor rope(const Tensor& x, const Operand& positions, double base, RopePairs pairs, CallSite site) {
  const Call call(site, "rope", x);
  require_known(pairs, RopePairs::Neighbours, "way to pair");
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
  if (!has_spare_dims(x.ndim(), 1)) {
    return with_merged_batch({x, add_dims(times, 0, 1)},
                             [&](List<Tensor> y) { return rope(y[0], squeeze(y[1], -1), base, pairs); });
  }

  const Tensor frequencies = 1 / pow(base, count(features / 2) * 2 / features);
  const Tensor angles = add_dims(times, 0, 2) * add_dims(frequencies, 0, pairs == RopePairs::Halves ? 0 : 1);
  const Tensor cosines = cos(angles);
  return turn_pairs(x, cosines, sin(angles), pairs);
}

Tensor turn_pairs(const Tensor& x, const Tensor& cosines, const Tensor& sines, RopePairs pairs) {
  // Each pair gets an axis of its own, along which a flip finds a feature's partner.
  const bool halves = pairs == RopePairs::Halves;
  const int last = x.ndim() - 1;
  const std::int64_t count = x.shape(last) / 2;
  const Tensor paired = halves ? split_dim(widen(x), last, 2, count) : split_dim(widen(x), last, count, 2);
  const Tensor signs =
      add_dims(astype(primitive::iota(2, x.device()), paired.dtype()) * 2 - 1, 0, halves ? 1 : 0);
  const Tensor rotated = paired * cosines + flip(paired, halves ? -2 : -1) * signs * sines;
  return narrow(flatten(rotated, -2, -1), x);
}

}  // namespace tarry::nn
