#include "ops/nn/norms.h"

#include "ops/spare_dims.h"
#include "ops/statistics.h"
#include "tarry/nn.h"

namespace tarry::nn {
namespace {

struct Normalised {
  Normalised(const Tensor& x, DimSet dims, double eps, Centre centre) {
    const auto divide = [&](const Tensor& values, const Tensor& mean_square) {
      scale = primitive::cast(rsqrt(mean_square + eps), values.dtype());
      value = values * scale;
    };
    if (centre == Centre::Yes) {
      const Centred centred(x, dims);
      divide(centred.value, centred.variance);
    } else {
      divide(widen(x), sum_of_squares(x, dims) / count_over(x.shape(), dims));
    }
  }
  Tensor value;
  Tensor scale;
};

/// A parameter, checked against the dimensions `dims` of `y` that it is for, and lined up with them.
Tensor along(const Tensor& parameter, const char* name, const Tensor& y, DimSet dims) {
  Shape shape;
  for (const int dim : dims) shape.push_back(y.shape()[dim]);
  if (parameter.shape() != shape) {
    reject(ErrorKind::Value, "the {} has shape {}, but an input of shape {} needs {}", name,
           parameter.shape(), y.shape(), shape);
  }
  return add_dims(primitive::cast(parameter, y.dtype()), 0, y.ndim() - 1 - dims.last());
}

Tensor affine(Tensor y, const Tensor& weight, const Tensor& bias, DimSet dims) {
  if (weight.defined()) y = y * along(weight, "weight", y, dims);
  return bias.defined() ? y + along(bias, "bias", y, dims) : y;
}

Tensor norm_of_last_axes(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                         Centre centre) {
  const int count = std::max(1, weight.defined() ? weight.ndim() : bias.defined() ? bias.ndim() : 1);
  require_min_rank(x, count);
  const DimSet dims = last_dims(x, count);
  return narrow(affine(normalise(x, dims, eps, centre), weight, bias, dims), x);
}

constexpr DimSet kChannels = DimSet::of(1);

}  // namespace

// The VJP recomputes the statistics, in the same kernel as its own two means.
Tensor normalise(const Tensor& x, DimSet dims, double eps, Centre centre) {
  return with_gradient(Normalised(detach(x), dims, eps, centre).value, {&x}, [=](const Flow& flow) {
    const auto [y, scale] = Normalised(x, dims, eps, centre);
    const Tensor across = flow.grad - y * mean_over(flow.grad * y, dims);
    return (centre == Centre::Yes ? across - mean_over(flow.grad, dims) : across) * scale;
  });
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps, CallSite site) {
  const Call call(site, "layer_norm", x);
  return norm_of_last_axes(x, weight, bias, eps, Centre::Yes);
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps, CallSite site) {
  const Call call(site, "rms_norm", x);
  return norm_of_last_axes(x, weight, {}, eps, Centre::No);
}

Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight, const Tensor& bias, double eps,
                  CallSite site) {
  const Call call(site, "group_norm", x);
  require_min_rank(x, 2);
  if (groups < 1 || x.shape(1) % groups != 0) {
    reject(ErrorKind::Value, "the channels of shape {} do not split into {} groups", x.shape(), groups);
  }
  if (!has_spare_dims(x.ndim(), 1))
    return primitive::reshape(group_norm(flatten(x, 2, -1), groups, weight, bias, eps), x.shape());
  const Tensor grouped = split_dim(x, 1, groups, x.shape(1) / groups);
  const Tensor y = normalise(grouped, DimSet::below(grouped.ndim()) - DimSet::below(2), eps, Centre::Yes);
  return narrow(affine(flatten(y, 1, 2), weight, bias, kChannels), x);
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps, CallSite site) {
  const Call call(site, "instance_norm", x);
  require_min_rank(x, 3);
  const Tensor y = normalise(x, last_dims(x, x.ndim() - 2), eps, Centre::Yes);
  return narrow(affine(y, weight, bias, kChannels), x);
}

Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance, const Tensor& weight,
                  const Tensor& bias, double eps, CallSite site) {
  const Call call(site, "batch_norm", x);
  require_min_rank(x, 2);
  if (mean.defined() != variance.defined())
    reject(ErrorKind::Value, "needs both a mean and a variance, or neither");
  Tensor y = widen(x);
  y = mean.defined()
          ? (y - along(mean, "mean", y, kChannels)) * rsqrt(along(variance, "variance", y, kChannels) + eps)
          : normalise(x, DimSet::below(x.ndim()) - kChannels, eps, Centre::Yes);
  return narrow(affine(y, weight, bias, kChannels), x);
}

}  // namespace tarry::nn
