#pragma once

#include <cstdint>
#include <string_view>

#include "tarry/dtype.h"
#include "tarry/scalar.h"

// Every op on single elements: its enumerator, its name, its operand count, and its cost in additions.
// The names of the math functions are C's, which SLEEF and CUDA share.
//
// Operands have one dtype, except the condition of Where. Every op is defined on all inputs, and never traps:
//
// - Integers wrap. Divide and Fmod truncate, and give 0 for a zero divisor.
// - A shift by the width or more shifts everything out.
// - Cast from a float to an integer truncates and saturates, and gives 0 for NaN.
// - Maximum and Minimum give NaN if either operand is NaN.
//
// Each back end spells these cases itself, because the best spelling is the machine's. A GPU has one
// instruction for a maximum that passes NaN on, where x86 needs a comparison and a select; x86 divides a
// vector of integers as floats, where a GPU thread can branch. The tests hold both to one oracle.
#define TARRY_SCALAR_OPS(X)          \
  X(Cast, "cast", 1, 1)              \
  X(Bitcast, "bitcast", 1, 0)        \
  X(Negative, "negative", 1, 1)      \
  X(Abs, "fabs", 1, 1)               \
  X(Not, "not", 1, 1)                \
  X(Floor, "floor", 1, 1)            \
  X(Ceil, "ceil", 1, 1)              \
  X(Trunc, "trunc", 1, 1)            \
  X(Round, "rint", 1, 1)             \
  X(Sqrt, "sqrt", 1, 8)              \
  X(Exp, "exp", 1, 14)               \
  X(Log, "log", 1, 20)               \
  X(Tanh, "tanh", 1, 24)             \
  X(Erf, "erf", 1, 30)               \
  X(Erfc, "erfc", 1, 60)             \
  X(Sin, "sin", 1, 24)               \
  X(Cos, "cos", 1, 24)               \
  X(Tan, "tan", 1, 60)               \
  X(Exp2, "exp2", 1, 40)             \
  X(Exp10, "exp10", 1, 40)           \
  X(Expm1, "expm1", 1, 60)           \
  X(Log2, "log2", 1, 60)             \
  X(Log10, "log10", 1, 60)           \
  X(Log1p, "log1p", 1, 60)           \
  X(Cbrt, "cbrt", 1, 60)             \
  X(Asin, "asin", 1, 60)             \
  X(Acos, "acos", 1, 60)             \
  X(Atan, "atan", 1, 60)             \
  X(Sinh, "sinh", 1, 60)             \
  X(Cosh, "cosh", 1, 60)             \
  X(Asinh, "asinh", 1, 60)           \
  X(Acosh, "acosh", 1, 60)           \
  X(Atanh, "atanh", 1, 60)           \
  X(Add, "add", 2, 1)                \
  X(Subtract, "subtract", 2, 1)      \
  X(Multiply, "multiply", 2, 1)      \
  X(Divide, "divide", 2, 6)          \
  X(Fmod, "fmod", 2, 60)             \
  X(Maximum, "maximum", 2, 2)        \
  X(Minimum, "minimum", 2, 2)        \
  X(And, "and", 2, 1)                \
  X(Or, "or", 2, 1)                  \
  X(Xor, "xor", 2, 1)                \
  X(ShiftLeft, "shift_left", 2, 1)   \
  X(ShiftRight, "shift_right", 2, 1) \
  X(Equal, "equal", 2, 1)            \
  X(NotEqual, "not_equal", 2, 1)     \
  X(Less, "less", 2, 1)              \
  X(LessEqual, "less_equal", 2, 1)   \
  X(CopySign, "copysign", 2, 1)      \
  X(Pow, "pow", 2, 100)              \
  X(Atan2, "atan2", 2, 60)           \
  X(Hypot, "hypot", 2, 40)           \
  X(Philox, "philox", 2, 100)        \
  X(Where, "where", 3, 1)            \
  X(Fma, "fma", 3, 1)

namespace tarry {

enum class ScalarOp : std::uint8_t {
#define TARRY_ENUMERATOR(op, name, arity, cost) op,
  TARRY_SCALAR_OPS(TARRY_ENUMERATOR)
#undef TARRY_ENUMERATOR
};

struct ScalarOpInfo {
  const char* name;
  int arity;
  int cost;
};

inline constexpr ScalarOpInfo kScalarOps[] = {
#define TARRY_INFO(op, name, arity, cost) {name, arity, cost},
    TARRY_SCALAR_OPS(TARRY_INFO)
#undef TARRY_INFO
};

constexpr const ScalarOpInfo& info(ScalarOp op) { return kScalarOps[static_cast<int>(op)]; }
constexpr bool is_comparison(ScalarOp op) { return op >= ScalarOp::Equal && op <= ScalarOp::LessEqual; }

/// Philox4x32-10 (Salmon et al., 2011). The op takes the low half of the counter and the key, as uint64,
/// and gives the first two output words.
struct Philox {
  static constexpr int kRounds = 10;
  static constexpr std::uint32_t kMultipliers[2] = {0xD2511F53, 0xCD9E8D57};
  static constexpr std::uint32_t kKeySteps[2] = {0x9E3779B9, 0xBB67AE85};
};

/// What a reduction by `op` starts from.
Scalar identity_of(ScalarOp op, DType dtype);

}  // namespace tarry
