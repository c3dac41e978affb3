#include "tarry/elementwise.h"

#include <cmath>

#include "ops/comparison.h"
#include "ops/composing.h"
#include "tarry/dtype_info.h"
#include "tarry/nn.h"

namespace tarry {
namespace {

using enum ScalarOp;

DType numeric(DType dtype) {
  if (dtype == DType::Bool) reject(ErrorKind::Type, "takes numbers, not bool");
  return dtype;
}
DType bitwise(DType dtype) {
  if (is_float(dtype)) reject(ErrorKind::Type, "takes integers or bools, not {}", dtype);
  return dtype;
}

DType widened(DType dtype) { return is_16_bit_float(dtype) ? DType::Float32 : dtype; }

Tensor apply(ScalarOp op, const Tensor& x) { return primitive::map(op, x, Handle::node(x)->dtype); }
Tensor apply(ScalarOp op, const Operand& a, const Operand& b, DType dtype) {
  return primitive::map(op, dtype, {&a, &b});
}
Tensor apply(ScalarOp op, const Operand& a, const Operand& b) { return apply(op, a, b, common_dtype(a, b)); }

Tensor on_floats(ScalarOp op, const Tensor& x) {
  return is_float(x.dtype()) ? apply(op, x) : apply(op, widen(x));
}
Tensor on_floats(ScalarOp op, const Operand& a, const Operand& b) {
  return apply(op, a, b, floating(common_dtype(a, b)));
}
Tensor rounding(ScalarOp op, const Tensor& x) { return is_float(x.dtype()) ? apply(op, x) : x; }

/// Two operands as tensors of one dtype.
struct Pair {
  Pair(const Operand& left, const Operand& right, DType dtype) {
    const Tensor* const tensor = left.tensor() != nullptr ? left.tensor() : right.tensor();
    const Device device = tensor != nullptr ? tensor->device() : default_device();
    a = to_tensor(left, dtype, device);
    b = to_tensor(right, dtype, device);
  }
  Tensor a;
  Tensor b;
};

/// Division that rounds down, from the primitives that truncate.
struct FlooredDivision {
  FlooredDivision(const Tensor& dividend, const Tensor& divisor)
      : a(detach(dividend)),
        b(detach(divisor)),
        rest(apply(Fmod, a, b)),
        overshot((rest != 0) & ((rest < 0) ^ (b < 0))) {}

  Tensor remainder() const {
    const Tensor result = where(overshot, rest + b, rest);
    return is_float(a.dtype()) ? copysign(result, b) : result;
  }

  Tensor quotient() const {
    if (!is_float(a.dtype())) return apply(Divide, a, b) - overshot;
    // `floor(a / b)` would disagree with the remainder where the division rounds up to a whole number.
    const Tensor ratio = a / b;
    return where(isfinite(ratio) & isfinite(b), copysign(round((a - rest) / b) - overshot, ratio), ratio);
  }

  Tensor a, b, rest, overshot;
};

Tensor power_by_squaring(Tensor base, std::uint64_t exponent) {
  if (exponent == 0) return ones_like(base);
  Tensor result;
  for (; exponent > 1; exponent >>= 1) {
    if ((exponent & 1) != 0) result = result.defined() ? result * base : base;
    base = base * base;
  }
  return result.defined() ? result * base : base;
}

/// A maximum or a minimum whose ties give `x` the whole gradient.
Tensor bound(ScalarOp op, const Tensor& x, const Operand& limit) {
  Tensor result = extremum(op, x, limit);
  if (!result.requires_grad()) return result;
  const Tensor inside = result == x;
  attach(result, {&x, limit.tensor()}, [inside](const Flow& flow) {
    return flow.input == 0 ? where(inside, flow.grad, 0) : where(inside, 0, flow.grad);
  });
  return result;
}

/// The bodies of the ops in the tables.
namespace define {

Tensor acos(const Tensor& x) { return on_floats(Acos, x); }
Tensor acosh(const Tensor& x) { return on_floats(Acosh, x); }
Tensor asin(const Tensor& x) { return on_floats(Asin, x); }
Tensor asinh(const Tensor& x) { return on_floats(Asinh, x); }
Tensor atan(const Tensor& x) { return on_floats(Atan, x); }
Tensor atanh(const Tensor& x) { return on_floats(Atanh, x); }
Tensor cbrt(const Tensor& x) { return on_floats(Cbrt, x); }
Tensor cos(const Tensor& x) { return on_floats(Cos, x); }
Tensor cosh(const Tensor& x) { return on_floats(Cosh, x); }
Tensor erf(const Tensor& x) { return on_floats(Erf, x); }
Tensor erfc(const Tensor& x) { return on_floats(Erfc, x); }
Tensor exp(const Tensor& x) { return on_floats(Exp, x); }
Tensor exp10(const Tensor& x) { return on_floats(Exp10, x); }
Tensor exp2(const Tensor& x) { return on_floats(Exp2, x); }
Tensor expm1(const Tensor& x) { return on_floats(Expm1, x); }
Tensor log(const Tensor& x) { return on_floats(Log, x); }
Tensor log10(const Tensor& x) { return on_floats(Log10, x); }
Tensor log1p(const Tensor& x) { return on_floats(Log1p, x); }
Tensor log2(const Tensor& x) { return on_floats(Log2, x); }
Tensor sin(const Tensor& x) { return on_floats(Sin, x); }
Tensor sinh(const Tensor& x) { return on_floats(Sinh, x); }
Tensor sqrt(const Tensor& x) { return on_floats(Sqrt, x); }
Tensor tan(const Tensor& x) { return on_floats(Tan, x); }
Tensor tanh(const Tensor& x) { return on_floats(Tanh, x); }
Tensor ceil(const Tensor& x) { return rounding(Ceil, x); }
Tensor floor(const Tensor& x) { return rounding(Floor, x); }
Tensor round(const Tensor& x) { return rounding(Round, x); }
Tensor trunc(const Tensor& x) { return rounding(Trunc, x); }

Tensor conj(const Tensor& x) { return unchanged(x); }
Tensor real(const Tensor& x) { return unchanged(x); }
Tensor positive(const Tensor& x) { return unchanged(x); }
Tensor negative(const Tensor& x) { return primitive::map(Negative, x, numeric(x.dtype())); }
Tensor abs(const Tensor& x) { return is_float(x.dtype()) || is_signed(x.dtype()) ? apply(Abs, x) : x; }
Tensor square(const Tensor& x) { return x * x; }
Tensor reciprocal(const Tensor& x) { return 1 / x; }
Tensor rsqrt(const Tensor& x) { return narrow(1 / apply(Sqrt, widen(x)), x); }
Tensor bitwise_invert(const Tensor& x) { return primitive::map(Not, x, bitwise(x.dtype())); }
Tensor logical_not(const Tensor& x) { return apply(Not, primitive::cast(x, DType::Bool)); }

Tensor isnan(const Tensor& x) {
  return is_float(x.dtype()) ? apply(NotEqual, x, x) : zeros_like(x, DType::Bool);
}
Tensor isinf(const Tensor& x) {
  return is_float(x.dtype()) ? apply(Abs, x) == kInfinity : zeros_like(x, DType::Bool);
}
Tensor isfinite(const Tensor& x) {
  return is_float(x.dtype()) ? apply(Abs, x) < kInfinity : ones_like(x, DType::Bool);
}

Tensor signbit(const Tensor& x) {
  if (!is_float(x.dtype())) return x < false;
  require_arithmetic(x.dtype());
  return bitcast(x, bits_dtype(x.dtype())) > (all_bits(x.dtype()) >> 1);
}

Tensor sign(const Tensor& x) {
  if (!is_float(x.dtype())) return is_signed(x.dtype()) ? clip(x, -1, 1) : tarry::minimum(x, true);
  // What is left is a zero or NaN. Truncating it gives the gradient, which is 0.
  return where(x > 0, 1, where(x < 0, -1, apply(Trunc, apply(Abs, x))));
}

Tensor add(const Operand& a, const Operand& b) { return apply(Add, a, b); }
Tensor subtract(const Operand& a, const Operand& b) {
  return apply(Subtract, a, b, numeric(common_dtype(a, b)));
}
Tensor multiply(const Operand& a, const Operand& b) { return apply(Multiply, a, b); }
Tensor divide(const Operand& a, const Operand& b) { return on_floats(Divide, a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return extremum(Maximum, a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return extremum(Minimum, a, b); }
Tensor atan2(const Operand& a, const Operand& b) { return on_floats(Atan2, a, b); }
Tensor copysign(const Operand& a, const Operand& b) { return on_floats(CopySign, a, b); }
Tensor hypot(const Operand& a, const Operand& b) { return on_floats(Hypot, a, b); }

Tensor equal(const Operand& a, const Operand& b) { return compare(Equal, a, b); }
Tensor not_equal(const Operand& a, const Operand& b) { return compare(NotEqual, a, b); }
Tensor less(const Operand& a, const Operand& b) { return compare(Less, a, b); }
Tensor less_equal(const Operand& a, const Operand& b) { return compare(LessEqual, a, b); }
Tensor greater(const Operand& a, const Operand& b) { return compare(Less, b, a); }
Tensor greater_equal(const Operand& a, const Operand& b) { return compare(LessEqual, b, a); }

Tensor logical_and(const Operand& a, const Operand& b) { return apply(And, a, b, DType::Bool); }
Tensor logical_or(const Operand& a, const Operand& b) { return apply(Or, a, b, DType::Bool); }
Tensor logical_xor(const Operand& a, const Operand& b) { return apply(Xor, a, b, DType::Bool); }
Tensor bitwise_and(const Operand& a, const Operand& b) {
  return apply(And, a, b, bitwise(common_dtype(a, b)));
}
Tensor bitwise_or(const Operand& a, const Operand& b) { return apply(Or, a, b, bitwise(common_dtype(a, b))); }
Tensor bitwise_xor(const Operand& a, const Operand& b) {
  return apply(Xor, a, b, bitwise(common_dtype(a, b)));
}
Tensor bitwise_left_shift(const Operand& a, const Operand& b) {
  return apply(ShiftLeft, a, b, numeric(bitwise(common_dtype(a, b))));
}
Tensor bitwise_right_shift(const Operand& a, const Operand& b) {
  return apply(ShiftRight, a, b, numeric(bitwise(common_dtype(a, b))));
}

Tensor floor_divide(const Operand& left, const Operand& right) {
  const DType dtype = numeric(common_dtype(left, right));
  const auto [a, b] = Pair(left, right, widened(dtype));
  return with_gradient(primitive::cast(FlooredDivision(a, b).quotient(), dtype), {&a, &b},
                       [](const Flow& flow) { return zeros_like(flow.grad); });
}

Tensor remainder(const Operand& left, const Operand& right) {
  const DType dtype = numeric(common_dtype(left, right));
  const Pair pair(left, right, widened(dtype));
  const auto vjp = [pair](const Flow& flow) {
    return flow.input == 0 ? flow.grad : -flow.grad * tarry::floor_divide(pair.a, pair.b);
  };
  return with_gradient(primitive::cast(FlooredDivision(pair.a, pair.b).remainder(), dtype),
                       {&pair.a, &pair.b}, vjp);
}

Tensor pow(const Operand& base, const Operand& exponent) {
  const DType dtype = numeric(common_dtype(base, exponent));
  if (base.tensor() != nullptr && exponent.tensor() == nullptr) {
    const Tensor x = primitive::cast(*base.tensor(), dtype);
    const double power = exponent.number().to_double();
    if (is_integer(dtype) && power >= 0) return power_by_squaring(x, bits_in(exponent.number(), dtype));
    if (is_float(dtype) && power == -1) return 1 / x;
    // The square root differs only at -0 and at minus infinity.
    if (power == 0.5) {
      const Tensor wide = widen(x);
      return narrow(where(wide == -kInfinity, kInfinity, apply(Sqrt, wide) + 0), x);
    }
    // Past the fourth power, the products' roundings add up to more than 2 ULP.
    if (power >= 1 && power <= 4 && power == std::floor(power)) {
      return narrow(power_by_squaring(widen(x), static_cast<std::uint64_t>(power)), x);
    }
  }
  return apply(Pow, base, exponent, dtype);
}

Tensor logaddexp(const Operand& left, const Operand& right) {
  const DType dtype = floating(common_dtype(left, right));
  const auto [a, b] = Pair(left, right, widened(dtype));
  const Tensor gap = where((a == b) & tarry::isinf(a), 0, a - b);
  const Tensor result = tarry::maximum(a, b) + apply(Log1p, apply(Exp, -apply(Abs, gap)));
  const auto vjp = [gap](const Flow& flow) { return flow.grad * nn::sigmoid(flow.input == 0 ? gap : -gap); };
  return primitive::cast(with_gradient(result, {&a, &b}, vjp), dtype);
}

Tensor nextafter(const Operand& left, const Operand& right) {
  const DType dtype = floating(common_dtype(left, right));
  const auto [from, to] = Pair(left, right, dtype);
  const Tensor bits = bitcast(from, bits_dtype(dtype));
  const Tensor moved = bitcast(where((from < to) == (from > 0), bits + 1, bits - 1), dtype);
  const Tensor next = where(from == 0, tarry::copysign(Scalar::from_bits(1, dtype), to), moved);
  const Tensor result = where((from < to) | (from > to), next, where(from == to, to, from + to));
  return with_gradient(result, {&from, &to},
                       [](const Flow& flow) { return flow.input == 0 ? flow.grad : zeros_like(flow.grad); });
}

}  // namespace define

const Tensor& tensor_in(const Operand& x, const char* name) {
  if (x.tensor() == nullptr) fail(x.site().named(name), ErrorKind::Type, "takes a tensor, not a number");
  return *x.tensor();
}

}  // namespace

TARRY_UNARY_OPS(TARRY_DEFINE_UNARY)

#define TARRY_DEFINE(name)                                         \
  Tensor name(const Operand& a, const Operand& b, CallSite site) { \
    const Call call(site, #name);                                  \
    return define::name(a, b);                                     \
  }
TARRY_BINARY_OPS(TARRY_DEFINE)
#undef TARRY_DEFINE

Tensor operator-(const Operand& x) { return negative(tensor_in(x, "negative"), x.site()); }
Tensor operator~(const Operand& x) { return bitwise_invert(tensor_in(x, "bitwise_invert"), x.site()); }
Tensor operator!(const Operand& x) { return logical_not(tensor_in(x, "logical_not"), x.site()); }

Tensor where(const Tensor& condition, const Operand& a, const Operand& b, CallSite site) {
  const Call call(site, "where", condition);
  if (condition.dtype() != DType::Bool)
    reject(ErrorKind::Type, "the condition must be bool, not {}", condition.dtype());
  const Operand choice(condition);
  return primitive::map(Where, common_dtype(a, b), {&choice, &a, &b});
}

Tensor fma(const Operand& a, const Operand& b, const Operand& c, CallSite site) {
  const Call call(site, "fma");
  DType dtype = DType::Bool;
  for (const Operand* operand : {&a, &b, &c}) {
    if (operand->tensor() != nullptr)
      dtype = promote(dtype, Handle::node(*operand->tensor(), Call::site()).dtype);
  }
  int numbers = 0;
  for (const Operand* operand : {&a, &b, &c}) {
    if (operand->tensor() != nullptr) continue;
    dtype = result_type(dtype, operand->number());
    ++numbers;
  }
  // A map has one float32 immediate. A second number would become a constant, rounded to `dtype`.
  if (is_float(dtype))
    return primitive::cast(primitive::map(Fma, numbers > 1 ? widened(dtype) : dtype, {&a, &b, &c}), dtype);
  return apply(Add, apply(Multiply, a, b, dtype), c, dtype);
}

Tensor clip(const Tensor& x, const std::optional<Operand>& min, const std::optional<Operand>& max,
            CallSite site) {
  const Call call(site, "clip", x);
  Tensor result = min ? bound(Maximum, x, *min) : unchanged(x);
  if (max) result = bound(Minimum, result, *max);
  return can_cast(x.dtype(), result.dtype()) ? primitive::cast(result, x.dtype()) : result;
}

Tensor isclose(const Operand& a, const Operand& b, double rtol, double atol, bool equal_nan, CallSite site) {
  const Call call(site, "isclose");
  if (!(rtol >= 0 && atol >= 0))
    reject(ErrorKind::Value, "the tolerances {} and {} must not be negative", rtol, atol);
  const DType dtype = common_dtype(a, b);
  const auto [x, y] = Pair(a, b, is_float(dtype) ? widened(dtype) : DType::Float64);
  const Tensor gap = abs(x - y);
  const Tensor close = (a == b) | (isfinite(gap) & (gap <= atol + rtol * abs(y)));
  return equal_nan ? close | (isnan(x) & isnan(y)) : close;
}

bool allclose(const Operand& a, const Operand& b, double rtol, double atol, bool equal_nan, CallSite site) {
  const Call call(site, "allclose");
  return all(isclose(a, b, rtol, atol, equal_nan)).item<bool>(Call::site());
}

}  // namespace tarry
