// Softmax, and the loss that is built on it.

#include "ops/nn/softmax.h"

#include <utility>

#include "ops/composing.h"
#include "tarry/dtype_info.h"
#include "tarry/nn.h"

namespace tarry::nn {
namespace {

Tensor max_of(const Tensor& x, int dim) {
  return primitive::reduce(ScalarOp::Maximum, x, DimSet::of(dim), x.dtype());
}

Tensor wide_log_softmax(const Tensor& x, int dim) {
  const Tensor values = widen(detach(x));
  const Tensor shifted = values - max_of(values, dim);
  // The maximum's term is 1. It is kept out of the sum, where it would round the small terms away, and with
  // them the logarithm of a probability near 1.
  const Tensor is_max = shifted == 0;
  const DType counter = std::in_range<std::int32_t>(x.shape(dim)) ? DType::Int32 : DType::Int64;
  const Tensor ties = primitive::reduce(ScalarOp::Add, is_max, DimSet::of(dim), counter) - 1;
  const Tensor others = sum(where(is_max, 0, exp(shifted)), dim, true) + ties;
  const auto vjp = [dim](const Flow& flow) {
    return flow.grad - exp(flow.result) * sum(flow.grad, dim, true);
  };
  return with_gradient(shifted - log1p(others), {&x}, vjp, Keep::Result);
}

/// Minus the log-probability of each row's class. The last axis stays, at size 1.
Tensor class_loss(const Tensor& logits, const Tensor& classes) {
  const int dim = logits.ndim() - 1;
  const Tensor values = widen(detach(logits));
  const Tensor row_max = max_of(values, dim);
  const Tensor chosen = primitive::gather(values, from_start_only(classes), dim);
  const Tensor loss = log(sum(exp(values - row_max), dim, true)) - (chosen - row_max);
  return with_gradient(loss, {&logits}, [=](const Flow& flow) {
    // Each row's gradient is looked up by its class, which checks that for a caller who never reads the loss.
    const Tensor grad =
        primitive::gather(broadcast_to(flow.grad, logits.shape()), from_start_only(classes), dim);
    return (wide_softmax(logits, dim, MaskedRows::Zero) - (positions(logits, dim) == classes)) * grad;
  });
}

}  // namespace

Tensor masked_scores(const Tensor& scores, const Tensor& mask) {
  if (!mask.defined()) return scores;
  return is_float(mask.dtype()) ? scores + astype(mask, scores.dtype()) : where(mask, scores, -kInfinity);
}

Tensor wide_softmax(const Tensor& x, int dim, MaskedRows masked) {
  const Tensor values = widen(detach(x));
  // These lower bounds make a fully masked row 0 instead of NaN. Any other row has a finite maximum and a sum
  // of at least 1, and so is unchanged.
  const auto at_least = [&](const Tensor& row, double least) {
    return masked == MaskedRows::Zero ? maximum(row, least) : row;
  };
  const Tensor weights = exp(values - at_least(max_of(values, dim), finfo(values.dtype()).min));
  const auto vjp = [dim](const Flow& flow) {
    return flow.result * (flow.grad - sum(flow.grad * flow.result, dim, true));
  };
  return with_gradient(weights * (1 / at_least(sum(weights, dim, true), 1)), {&x}, vjp, Keep::Result);
}

Tensor softmax(const Tensor& x, int axis, CallSite site) {
  const Call call(site, "softmax", x);
  return narrow(wide_softmax(x, dim_of(axis, x.shape()), MaskedRows::NaN), x);
}

Tensor log_softmax(const Tensor& x, int axis, CallSite site) {
  const Call call(site, "log_softmax", x);
  return narrow(wide_log_softmax(x, dim_of(axis, x.shape())), x);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& targets, const LossOptions& options, CallSite site) {
  const Call call(site, "cross_entropy", logits, targets);
  require_known(options.reduction, Reduction::None, "reduction");
  require_min_rank(logits, 1, "the logits");
  const double smoothing = options.label_smoothing;
  if (!(smoothing >= 0 && smoothing <= 1))
    reject(ErrorKind::Value, "the label smoothing must be in [0, 1], not {}", smoothing);
  const int dim = logits.ndim() - 1;
  const bool soft = is_float(targets.dtype());
  Shape expected = logits.shape();
  if (!soft) expected.erase(dim);
  if (targets.shape() != expected) {
    reject(ErrorKind::Value, "logits of shape {} need {} targets of shape {}, not {}", logits.shape(),
           targets.dtype(), expected, targets.shape());
  }

  Tensor loss;
  Tensor counted;
  if (soft) {
    const Tensor logs = wide_log_softmax(logits, dim);
    // A class of probability 0 counts for nothing, even if it is masked out.
    loss = -sum(where((targets == 0) & isinf(logs), 0, logs) * astype(targets, logs.dtype()), dim, true);
  } else {
    Tensor classes = add_dims(astype(targets, DType::Int64), 0, 1);
    if (options.ignore_index) {
      counted = classes != *options.ignore_index;
      classes = where(counted, classes, 0);
    }
    loss = class_loss(logits, classes);
  }
  if (smoothing > 0)
    loss = loss * (1 - smoothing) - mean(wide_log_softmax(logits, dim), dim, true) * smoothing;
  if (counted.defined()) loss = where(counted, loss, 0);

  if (options.reduction == Reduction::None) return narrow(squeeze(loss, dim), logits);
  if (options.reduction == Reduction::Sum) return narrow(sum(loss), logits);
  return narrow(counted.defined() ? sum(loss) / sum(counted) : mean(loss), logits);
}

}  // namespace tarry::nn
