// Normalisations. Their statistics are in float32 or wider, whatever `stash_type` allows.

#include "ops/nn/norms.h"

#include "onnx/operators/operator.h"
#include "ops/nn/windows.h"
#include "ops/statistics.h"

namespace tarry::onnx {
namespace {

using nn::Centre;

double epsilon(const Invocation& node) { return node.attributes.real("epsilon", 1e-5F); }

DType stash_type(const Invocation& node) {
  const DType dtype = node.attributes.dtype("stash_type", DType::Float32);
  require_float(dtype);
  return dtype;
}

/// The first input, in float64 if `stash_type` asks for that.
Tensor stashed_input(const Invocation& node) {
  const Tensor x = node.tensor(0);
  return stash_type(node) == DType::Float64 ? astype(x, DType::Float64) : x;
}

DimSet dims_from_axis(const Invocation& node, const Tensor& x) {
  return last_dims(x, x.ndim() - dim_of(node.attributes.integer("axis", -1), x.shape()));
}

/// What `nn::layer_norm` and `nn::rms_norm` record, but that the scale and the bias may broadcast.
Tensor scaled_norm(const Invocation& node, Centre centre, const Tensor& bias, DType dtype) {
  const Tensor x = stashed_input(node);
  const auto parameter = [&](const Tensor& given) {
    require_broadcasts_to(given.shape(), x.shape());
    return astype(given, working(x.dtype()));
  };
  Tensor y = nn::normalise(x, dims_from_axis(node, x), epsilon(node), centre);
  y = y * parameter(node.tensor(1));
  return astype(bias.defined() ? y + parameter(bias) : y, floating(dtype));
}

Tensor inverse_root(const Invocation& node, const Tensor& mean_square) {
  return astype(rsqrt(mean_square + epsilon(node)), stash_type(node));
}

Outputs layer_normalization(Invocation& node) {
  const Tensor y = scaled_norm(node, Centre::Yes, node.optional_tensor(2), node.tensor(0).dtype());
  if (!node.wants(1) && !node.wants(2)) return y;
  const Tensor x = stashed_input(node);
  const DimSet dims = dims_from_axis(node, x);
  return {y, astype(mean_over(x, dims), stash_type(node)), inverse_root(node, Centred(x, dims).variance)};
}

/// Also ONNX Runtime's SimplifiedLayerNormalization, which has a second output.
Outputs rms_normalization(Invocation& node) {
  const Tensor y = scaled_norm(node, Centre::No, {}, node.tensor(1).dtype());
  if (!node.wants(1)) return y;
  const Tensor x = stashed_input(node);
  const DimSet dims = dims_from_axis(node, x);
  return {y, inverse_root(node, sum_of_squares(x, dims) / count_over(x.shape(), dims))};
}

Outputs instance_normalization(Invocation& node) {
  return nn::instance_norm(node.tensor(0), node.tensor(1), node.tensor(2), epsilon(node));
}

Outputs group_normalization(Invocation& node) {
  const Tensor x = stashed_input(node);
  require_min_rank(x, 2, "the input");
  const std::int64_t groups = node.attributes.integer("num_groups");
  require_at_least(groups, 1, "num_groups");
  // Before opset 21 the scale and the bias are for each group.
  const auto for_each_channel = [&](const Tensor& given) {
    return node.opset() < 21 && given.shape() == Shape{groups} ? repeat(given, x.shape(1) / groups) : given;
  };
  const Tensor y = nn::group_norm(x, groups, for_each_channel(node.tensor(1)),
                                  for_each_channel(node.tensor(2)), epsilon(node));
  return astype(y, floating(node.tensor(0).dtype()));
}

Outputs batch_normalization(Invocation& node) {
  const Tensor input = node.tensor(0);
  require_min_rank(input, 1, "the input");
  // A vector has one channel. Without `spatial`, in opset 7, each element of an example is a channel.
  const bool is_spatial = node.attributes.flag("spatial", true);
  const Tensor x = input.ndim() == 1 ? expand_dims(input, 1) : is_spatial ? input : flatten(input, 1, -1);
  const auto parameter = [&](int place) {
    return is_spatial ? node.tensor(place) : flatten(node.tensor(place));
  };
  const auto normalised = [&](const Tensor& mean, const Tensor& variance) {
    const Tensor y = nn::batch_norm(x, mean, variance, parameter(1), parameter(2), epsilon(node));
    return y.shape() == input.shape() ? y : reshape(y, input.shape());
  };
  const bool is_training =
      node.opset() >= 14 ? node.attributes.flag("training_mode") : node.output_count() > 1;
  if (!is_training) return normalised(parameter(3), parameter(4));

  const DimSet dims = DimSet::below(x.ndim()) - DimSet::of(1);
  const Tensor mean = reshape(mean_over(x, dims), node.tensor(3).shape());
  const Tensor variance = reshape(Centred(x, dims).variance, node.tensor(4).shape());
  const double momentum = node.attributes.real("momentum", 0.9F);
  const auto running = [&](const Tensor& so_far, const Tensor& of_batch) {
    return astype(widen(so_far) * momentum + of_batch * (1 - momentum), so_far.dtype());
  };
  Data outputs{normalised({}, {}), running(node.tensor(3), mean), running(node.tensor(4), variance)};
  if (node.opset() < 14) outputs.insert(outputs.end(), {narrow(mean, x), narrow(variance, x)});
  return outputs;
}

/// Local response normalisation, over windows of channels.
Outputs lrn(Invocation& node) {
  const Attributes& attributes = node.attributes;
  const Tensor input = node.tensor(0);
  require_min_rank(input, 2, "the input");
  const std::int64_t size = attributes.integer("size");
  require_at_least(size, 1, "the size");
  if (input.size() == 0) return input;
  // A window sees no further than the other end of the channels.
  const std::int64_t before = std::min((size - 1) / 2, input.shape(1) - 1);
  const std::int64_t after = std::min(size / 2, input.shape(1) - 1);
  const Tensor x = widen(input.ndim() > 2 ? flatten(input, 2, -1) : input);
  const Tensor squares = nn::padded_range(square(x), 1, -before, before + x.shape(1) + after);
  const Tensor sums = sum(unfold(squares, 1, before + 1 + after, 1), 2);
  const double alpha = attributes.real("alpha", 1e-4F) / static_cast<double>(size);
  const Tensor y = x / pow(attributes.real("bias", 1) + alpha * sums, attributes.real("beta", 0.75));
  return reshape(narrow(y, input), input.shape());
}

Outputs lp_normalization(Invocation& node) {
  const Tensor x = widen(node.tensor(0));
  const std::int64_t p = node.attributes.integer("p", 2);
  if (p != 1 && p != 2) reject(ErrorKind::Value, "its attribute 'p' is {}, and must be 1 or 2", p);
  const Tensor length =
      norm(x, static_cast<double>(p), node.attributes.integer("axis", -1), /*keepdims=*/true);
  return narrow(x / where(length == 0, 1, length), node.tensor(0));
}

Outputs mean_variance_normalization(Invocation& node) {
  const Tensor x = node.tensor(0);
  const std::span<const std::int64_t> axes = node.attributes.integers("axes");
  check_rank(std::ssize(axes));
  // As in a reduction, an empty list stands for all the axes.
  const Axes over = !node.attributes.has("axes") ? Axes{0, 2, 3} : axes.empty() ? Axes() : Axes(Shape(axes));
  const Centred centred(x, dim_set(over, x.shape()));
  const Tensor deviation = sqrt(centred.variance) + node.attributes.real("epsilon", 1e-9F);
  return narrow(centred.value / astype(deviation, centred.value.dtype()), x);
}

}  // namespace

std::span<const Operator> norms_operators() {
  static constexpr Operator kRows[] = {
      {"BatchNormalization", batch_normalization},
      {"GroupNormalization", group_normalization},
      {"InstanceNormalization", instance_normalization},
      {"LRN", lrn},
      {"LayerNormalization", layer_normalization},
      {"LpNormalization", lp_normalization},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"RMSNormalization", rms_normalization},
      {"SimplifiedLayerNormalization", rms_normalization},
  };
  return kRows;
}

}  // namespace tarry::onnx
