// The VJP of each scalar op: the gradient times its partial derivative by each operand.

#include <numbers>

#include "graph/immediate.h"
#include "ops/composing.h"
#include "ops/gradients/rules.h"

namespace tarry {
namespace {

/// For `y = op(a, b, ...)`, with `g` the gradient of `y`.
struct Terms {
  Tensor a, b, y, g;
};
using T = const Terms&;

/// The terms that a partial derivative reads, besides `g`. Operand number `i` is bit `i`.
enum Reads : std::uint8_t { kNone = 0, kA = 1, kB = 2, kAB = 3, kY = 8, kAY = 9, kBY = 10, kABY = 11 };

struct Partial {
  Reads reads;
  Tensor (*gradient)(T);
};

constexpr double kLn2 = std::numbers::ln2;
constexpr double kLn10 = std::numbers::ln10;

/// A tie shares the gradient.
Tensor share_of_extreme(const Tensor& g, const Tensor& tie, const Tensor& loses) {
  return where(loses, 0, where(tie, g * 0.5, g));
}

/// `x / length`, or 0 at the origin, where `x` is 0 too.
Tensor over_length(const Tensor& x, const Tensor& length) {
  return x / where(length == 0, kInfinity, length);
}

/// `t.g * x / (a * a + b * b)`, but with no square to overflow or underflow.
Tensor angle_gradient(T t, const Tensor& x) {
  const Tensor length = hypot(t.a, t.b);
  return over_length(t.g * over_length(x, length), length);
}

/// `x ** 0` is constant, even where `x ** -1` is not finite.
Tensor power_gradient(T t) {
  return t.g * t.b * pow(t.a, where((t.b == 0) & !isfinite(1 / t.a), 0, t.b - 1));
}

Partial by_first(ScalarOp op) {
  using enum ScalarOp;
  switch (op) {
    case Cast:
    case Add:
    case Subtract:
    case Fmod: return {kNone, [](T t) { return t.g; }};
    case Negative: return {kNone, [](T t) { return -t.g; }};
    case Abs: return {kA, [](T t) { return where(t.a > 0, t.g, where(t.a < 0, -t.g, 0)); }};
    case Sqrt: return {kY, [](T t) { return t.g / (t.y * 2); }};
    case Cbrt: return {kY, [](T t) { return t.g / (t.y * t.y * 3); }};
    case Exp: return {kY, [](T t) { return t.g * t.y; }};
    case Exp2: return {kY, [](T t) { return t.g * t.y * kLn2; }};
    case Exp10: return {kY, [](T t) { return t.g * t.y * kLn10; }};
    case Expm1: return {kA, [](T t) { return t.g * exp(t.a); }};
    case Log: return {kA, [](T t) { return t.g / t.a; }};
    case Log2: return {kA, [](T t) { return t.g / (t.a * kLn2); }};
    case Log10: return {kA, [](T t) { return t.g / (t.a * kLn10); }};
    case Log1p: return {kA, [](T t) { return t.g / (t.a + 1); }};
    case Erf: return {kA, [](T t) { return t.g * exp(-(t.a * t.a)) * (2 * std::numbers::inv_sqrtpi); }};
    case Erfc: return {kA, [](T t) { return t.g * exp(-(t.a * t.a)) * (-2 * std::numbers::inv_sqrtpi); }};
    case Sin: return {kA, [](T t) { return t.g * cos(t.a); }};
    case Cos: return {kA, [](T t) { return -t.g * sin(t.a); }};
    case Tan: return {kY, [](T t) { return t.g * (1 + t.y * t.y); }};
    case Asin: return {kA, [](T t) { return t.g / sqrt((1 - t.a) * (1 + t.a)); }};
    case Acos: return {kA, [](T t) { return -t.g / sqrt((1 - t.a) * (1 + t.a)); }};
    case Atan: return {kA, [](T t) { return t.g / (1 + t.a * t.a); }};
    case Sinh: return {kA, [](T t) { return t.g * cosh(t.a); }};
    case Cosh: return {kA, [](T t) { return t.g * sinh(t.a); }};
    case Tanh: return {kY, [](T t) { return t.g * (1 - t.y * t.y); }};
    case Asinh: return {kA, [](T t) { return t.g / hypot(t.a, 1); }};
    case Acosh: return {kA, [](T t) { return t.g / (sqrt(abs(t.a) - 1) * sqrt(abs(t.a) + 1)); }};
    case Atanh: return {kA, [](T t) { return t.g / ((1 - t.a) * (1 + t.a)); }};
    case Multiply:
    case Fma: return {kB, [](T t) { return t.g * t.b; }};
    case Divide: return {kB, [](T t) { return t.g / t.b; }};
    case Maximum: return {kAB, [](T t) { return share_of_extreme(t.g, t.a == t.b, t.a < t.b); }};
    case Minimum: return {kAB, [](T t) { return share_of_extreme(t.g, t.a == t.b, t.a > t.b); }};
    case CopySign: return {kAY, [](T t) { return t.g * sign(t.a) * sign(t.y); }};
    case Pow: return {kAB, power_gradient};
    case Atan2: return {kAB, [](T t) { return angle_gradient(t, t.b); }};
    case Hypot: return {kAY, [](T t) { return t.g * over_length(t.a, t.y); }};
    case Floor:
    case Ceil:
    case Trunc:
    case Round: return {kNone, [](T t) { return zeros_like(t.g); }};
    default: internal_error("a scalar op has no gradient for its first operand");
  }
}

Partial by_second(ScalarOp op) {
  using enum ScalarOp;
  switch (op) {
    case Add: return {kNone, [](T t) { return t.g; }};
    case Subtract: return {kNone, [](T t) { return -t.g; }};
    case Multiply:
    case Fma: return {kA, [](T t) { return t.g * t.a; }};
    case Divide: return {kBY, [](T t) { return -t.g * t.y / t.b; }};
    case Fmod: return {kAB, [](T t) { return -t.g * trunc(t.a / t.b); }};
    case Maximum: return {kAB, [](T t) { return share_of_extreme(t.g, t.a == t.b, t.a > t.b); }};
    case Minimum: return {kAB, [](T t) { return share_of_extreme(t.g, t.a == t.b, t.a < t.b); }};
    case CopySign: return {kNone, [](T t) { return zeros_like(t.g); }};
    case Pow: return {kABY, [](T t) { return t.g * t.y * log(where((t.a == 0) & (t.b >= 0), 1, t.a)); }};
    case Atan2: return {kAB, [](T t) { return angle_gradient(t, -t.a); }};
    case Hypot: return {kBY, [](T t) { return t.g * over_length(t.b, t.y); }};
    case Where: return {kA, [](T t) { return where(t.a, t.g, 0); }};
    default: internal_error("a scalar op has no gradient for its second operand");
  }
}

Partial by_third(ScalarOp op) {
  if (op == ScalarOp::Where) return {kA, [](T t) { return where(t.a, 0, t.g); }};
  return {kNone, [](T t) { return t.g; }};
}

Partial partial(ScalarOp op, int input) {
  return input == 0 ? by_first(op) : input == 1 ? by_second(op) : by_third(op);
}

}  // namespace

void note_map(Tensor& result, const Op& op, const Operands& operands) {
  unsigned reads = kNone;
  for (int input = 0; input < op.arity; ++input) {
    if (operands[input] != nullptr && operands[input]->requires_grad())
      reads |= partial(op.scalar, input).reads;
  }
  // No partial reads the third operand. An immediate stays a number until it is needed.
  std::array<Tensor, 2> kept;
  for (int input = 0; input < std::ssize(kept); ++input) {
    if ((reads >> input & 1) != 0 && operands[input] != nullptr) kept[input] = *operands[input];
  }
  auto vjp = [kept = std::move(kept), scalar = op.scalar,
              number =
                  Scalar::from_bits(op.immediate, immediate_dtype(op.scalar, op.dtype))](const Flow& flow) {
    const auto [reads, gradient] = partial(scalar, flow.input);
    if (reads == kNone) return gradient({.g = flow.grad});
    const Tensor g = widen(flow.grad);
    const auto term = [&](Reads wanted, const Tensor& tensor) -> Tensor {
      if ((reads & wanted) == 0) return {};
      if (!tensor.defined()) return full({}, number, g.dtype(), g.device());
      return is_float(tensor.dtype()) ? widen(tensor) : tensor;
    };
    return gradient({.a = term(kA, kept[0]), .b = term(kB, kept[1]), .y = term(kY, flow.result), .g = g});
  };
  attach(result, std::span(operands.data(), op.arity), std::move(vjp),
         (reads & kY) != 0 ? Keep::Result : Keep::Nothing);
}

}  // namespace tarry
