#include "kernels/cpu/math/library_math.h"

#include <cfloat>

#include <fmt/format.h>

#include "kernels/cpu/jit/access.h"

namespace tarry::cpu {
namespace {

/// The end of SLEEF's documented domain, for functions that still have finite results beyond it.
std::optional<double> range_of(ScalarOp op) {
  switch (op) {
    case ScalarOp::Exp:
    case ScalarOp::Sinh:
    case ScalarOp::Cosh: return 709;
    case ScalarOp::Asinh:
    case ScalarOp::Acosh: return 1e154;
    case ScalarOp::Log1p: return 1e306;
    case ScalarOp::Erfc: return 26;
    default: return std::nullopt;
  }
}

/// The suffix of SLEEF's most accurate version, which is its error in tenths of an ULP.
const char* accuracy_of(ScalarOp op) {
  if (op == ScalarOp::Hypot) return "u05";
  return op == ScalarOp::Erfc ? "u15" : "u10";
}

}  // namespace

Reg library_function(ScalarOp op, const std::vector<Reg>& operands) {
  const Reg& x = operands.front();
  const int lanes = x.ir->set().vector_bytes / size_of(x.dtype);
  const std::string name = fmt::format("Sleef_{}d{}_{}", info(op).name, lanes, accuracy_of(op));
  Reg result = in_pieces(operands, lanes, [&](const std::vector<Reg>& piece) {
    return x.ir->call(x.dtype, lanes, name, piece);
  });
  // These are x for a subnormal x, and SLEEF loses the sign of the least one.
  if (op == ScalarOp::Tan || op == ScalarOp::Log1p || op == ScalarOp::Asinh)
    result = select(intrinsic("fabs", {x}) < DBL_MIN, x, result);
  const std::optional<double> limit = range_of(op);
  return limit ? from_libm_beyond(*limit, op, x, result) : result;
}

Reg from_libm_beyond(double limit, ScalarOp op, const Reg& x, const Reg& result) {
  Ir& ir = *x.ir;
  const Reg is_beyond = intrinsic("fabs", {x}) > limit;
  const Variable patched = ir.variable(result);
  ir.branch(any_lane(is_beyond), [&] {
    const Variable each = ir.variable(x);
    ir.count(ir.literal(0), ir.literal(x.lanes), 1, [&](const Reg& lane) {
      const Place place{{each.slot.name}, x.dtype, lane};
      store(place, convert(ir.call(DType::Float64, 1, info(op).name, {convert(load(place), DType::Float64)}),
                           x.dtype));
    });
    patched.set(select(is_beyond, each.get(), result));
  });
  return patched.get();
}

}  // namespace tarry::cpu
