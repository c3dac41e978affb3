// Losses of classification. The classes are axis 1 of the scores, and the targets lack that axis.

#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "tarry/indexing.h"
#include "tarry/nn.h"

namespace tarry::onnx {
namespace {

Tensor checked_scores(const Invocation& node) {
  const Tensor scores = node.tensor(0);
  require_float(scores.dtype());
  require_min_rank(scores, 2, "the scores");
  return scores;
}

/// The loss of log-probabilities in the working dtype.
Tensor loss_of(const Invocation& node, const Tensor& logs) {
  const Tensor targets = node.tensor(1);
  require_integer(targets, "the targets");
  Shape expected = logs.shape();
  expected.erase(1);
  if (targets.shape() != expected) {
    reject(ErrorKind::Value, "scores of shape {} need targets of shape {}, not {}", logs.shape(), expected,
           targets.shape());
  }
  const Tensor given = astype(targets, DType::Int64);
  const Tensor counted = node.attributes.has("ignore_index")
                             ? given != node.attributes.integer("ignore_index")
                             : full_like(given, true, DType::Bool);
  const Tensor classes = where(counted, given, 0);
  Tensor loss = -squeeze(take_along_axis(logs, expand_dims(from_start_only(classes), 1), 1), 1);
  Tensor weight = ones_like(loss);
  if (const Tensor weights = node.optional_tensor(2); weights.defined()) {
    if (weights.shape() != Shape{logs.shape(1)})
      reject(ErrorKind::Value, "weights of shape {} are not for {} classes", weights.shape(), logs.shape(1));
    weight = widen(take(weights, classes, 0));
    loss = loss * weight;
  }
  loss = where(counted, loss, 0);
  const auto reduction =
      static_cast<nn::Reduction>(node.attributes.choice("reduction", {"mean", "sum", "none"}));
  if (reduction == nn::Reduction::Mean) return sum(loss) / sum(where(counted, weight, 0));
  return reduction == nn::Reduction::Sum ? sum(loss) : loss;
}

Outputs negative_log_likelihood_loss(Invocation& node) {
  const Tensor logs = checked_scores(node);
  return narrow(loss_of(node, widen(logs)), logs);
}

Outputs softmax_cross_entropy_loss(Invocation& node) {
  const Tensor scores = checked_scores(node);
  const Tensor logs = nn::log_softmax(widen(scores), 1);
  return {narrow(loss_of(node, logs), scores), node.wants(1) ? Datum(narrow(logs, scores)) : Datum()};
}

}  // namespace

std::span<const Operator> losses_operators() {
  static constexpr Operator kRows[] = {
      {"NegativeLogLikelihoodLoss", negative_log_likelihood_loss},
      {"SoftmaxCrossEntropyLoss", softmax_cross_entropy_loss},
  };
  return kRows;
}

}  // namespace tarry::onnx
