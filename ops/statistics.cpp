// Variances and norms, with no overflow or underflow on the way to a result that is in range.

#include "ops/statistics.h"

#include <cmath>

#include "runtime/float_mode.h"

namespace tarry {
namespace {

using enum ScalarOp;

/// Whether float64 has twice its digits and its range, so that sums of equal values are exact, and squares
/// too.
bool is_narrow(DType dtype) { return size_of(dtype) <= 2 || dtype == DType::Float32; }

/// The mean and the sum of squared deviations of narrow values, in one pass. Float64's spare digits absorb
/// the cancellation.
struct Moments {
  Moments(const Tensor& x, DimSet dims)
      : mean(primitive::reduce(Add, x, dims, DType::Float64) / count_over(x.shape(), dims)) {
    const Tensor difference =
        primitive::contract(x, x, dims, DType::Float64) - square(mean) * count_over(x.shape(), dims);
    squares = where(difference < 0, 0, difference);
  }
  Tensor mean;
  Tensor squares;
};

/// In float64, less the first element along `dims`. Constant values become zeros, whose sums are exact.
Tensor less_first(const Tensor& x, DimSet dims) {
  Tensor wide = primitive::cast(x, DType::Float64);
  if (x.size() == 0) return wide;
  Tensor first = detach(x);
  for (const int dim : dims) first = range_of(first, dim, 0, 1);
  return wide - primitive::cast(first, DType::Float64);
}

Tensor deviations(const Tensor& x, DimSet dims) {
  const Tensor offsets = less_first(x, dims);
  return offsets - mean_over(offsets, dims);
}

Tensor squared_deviations(const Tensor& x, DimSet dims) {
  return is_narrow(x.dtype()) ? Moments(less_first(x, dims), dims).squares
                              : sum_of_squares(deviations(x, dims), dims);
}

/// `pow(base, exponent)`, with a gradient of 0 where the base is 0, at the kink of a norm or a deviation.
Tensor kinked_power(const Tensor& base, double exponent) {
  const Tensor zero = base == 0;
  return where(zero, exponent > 0 ? 0 : kInfinity, pow(where(zero, 1, base), exponent));
}

/// `sqrt(sum(x * x) / divisor)` for float64. As in Blue's algorithm, one pass sums at three scales.
Tensor root_at_three_scales(const Tensor& x, DimSet dims, double divisor) {
  constexpr double kScale = 0x1p600;
  const Tensor plain = sum_of_squares(x, dims);
  const Tensor raised = sum_of_squares(x * kScale, dims);
  // Terms that are too small to count in this sum are left out, since subnormals are slow.
  const Tensor lowered = sum_of_squares(where(abs(x) > 0x1p400, x, 0) * (1 / kScale), dims);
  const Tensor is_large = plain > 0x1p960;
  const Tensor is_small = plain < 0x1p-900;
  const Tensor root = sqrt(where(is_large, lowered, where(is_small, raised, plain)) / divisor);
  return where(is_large, root * kScale, where(is_small, root / kScale, root));
}

/// `sqrt(sum(x * x) / divisor)` in the working dtype. At its kink the gradient is 0.
Tensor root_of_squares(const Tensor& x, DimSet dims, double divisor) {
  const Tensor root = x.dtype() == DType::Float64 ? root_at_three_scales(detach(x), dims, divisor)
                                                  : sqrt(sum_of_squares(detach(x), dims) / divisor);
  const auto vjp = [x, divisor](const Flow& flow) {
    const Tensor zero = flow.result == 0;
    return widen(x) / where(zero, 1, flow.result) * where(zero, 0, flow.grad / divisor);
  };
  return with_gradient(primitive::cast(root, working(x.dtype())), {&x}, vjp, Keep::Result);
}

Tensor root_of_powers(const Tensor& sizes, double p, DimSet dims) {
  return kinked_power(primitive::reduce(Add, kinked_power(sizes, p), dims, sizes.dtype()), 1 / p);
}

Tensor vector_norm(const Tensor& input, double p, DimSet dims) {
  if (p == 2) return root_of_squares(is_float(input.dtype()) ? input : widen(input), dims, 1);
  const Tensor x = widen(input);
  const auto reduce_by = [&](ScalarOp by, const Tensor& terms) {
    return primitive::reduce(by, terms, dims, x.dtype());
  };
  if (p == 0) return reduce_by(Add, abs(sign(x)));
  if (p == 1) return reduce_by(Add, abs(x));
  if (p == kInfinity)
    return count_over(x.shape(), dims) == 0 ? reduce_by(Add, x) : reduce_by(Maximum, abs(x));
  if (p == -kInfinity) return reduce_by(Minimum, abs(x));
  if (std::abs(p) < 1) return root_of_powers(abs(x), p, dims);
  // Divided by the dominant magnitude, the largest term is 1, so no power overflows.
  const Tensor dominant = reduce_by(p > 0 ? Maximum : Minimum, abs(detach(x)));
  const Tensor unit = where((dominant > 0) & isfinite(dominant), dominant, 1);
  return root_of_powers(abs(x) / unit, p, dims) * unit;
}

double degrees_of_freedom(const Tensor& x, DimSet dims, double correction) {
  const double freedom = static_cast<double>(count_over(x.shape(), dims)) - correction;
  return freedom > 0 ? freedom : std::nan("");
}

}  // namespace

Centred::Centred(const Tensor& x, DimSet dims) {
  if (is_narrow(x.dtype())) {
    const auto [mean, squares] = Moments(x, dims);
    value = widen(x) - primitive::cast(mean, DType::Float32);
    variance = squares / count_over(x.shape(), dims);
  } else {
    const Tensor wide = deviations(x, dims);
    value = primitive::cast(wide, working(x.dtype()));
    variance = sum_of_squares(wide, dims) / count_over(x.shape(), dims);
  }
}

Tensor sum_of_squares(const Tensor& x, DimSet dims) {
  // The sum widens its operands itself. A cast would be a value of its own, which a plan might store.
  return primitive::contract(x, x, dims, x.dtype() == DType::Float16 ? DType::Float32 : DType::Float64);
}

Tensor var(const Tensor& x, const Axes& axes, double correction, bool keepdims, CallSite site) {
  const Call call(site, "var", x);
  return over(x, axes, keepdims, [&](const Tensor&, DimSet dims) {
    return narrow(squared_deviations(x, dims) / degrees_of_freedom(x, dims, correction), x);
  });
}

Tensor stddev(const Tensor& x, const Axes& axes, double correction, bool keepdims, CallSite site) {
  const Call call(site, "std", x);
  return over(x, axes, keepdims, [&](const Tensor&, DimSet dims) {
    const double freedom = degrees_of_freedom(x, dims, correction);
    if (x.dtype() == DType::Float64) return root_of_squares(deviations(x, dims), dims, freedom);
    return narrow(kinked_power(squared_deviations(x, dims) / freedom, 0.5), x);
  });
}

Tensor norm(const Tensor& x, double p, const Axes& axes, bool keepdims, CallSite site) {
  const Call call(site, "norm", x);
  const DefaultFloatMode mode;
  return over(x, axes, keepdims,
              [&](const Tensor&, DimSet dims) { return narrow(vector_norm(x, p, dims), x); });
}

}  // namespace tarry
