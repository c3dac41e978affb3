#include "ops/comparison.h"

#include <algorithm>
#include <cmath>

#include "graph/wide_integer.h"
#include "ops/composing.h"

namespace tarry {
namespace {

using enum ScalarOp;

/// The integers from `first` to `last`.
struct Interval {
  Wide first;
  Wide last;
};
constexpr Wide kBeyondAnyDType = Wide{1} << 65;

/// The integers `x` for which `x op number` holds, or with `swapped`, `number op x`. `op` is not NotEqual.
Interval solutions(ScalarOp op, Scalar number, bool swapped) {
  const double real = number.to_double();
  if (std::isnan(real)) return {1, 0};
  const auto whole = [&](double rounded) {
    constexpr auto kMost = static_cast<double>(kBeyondAnyDType);
    return is_float(number.dtype()) ? static_cast<Wide>(std::clamp(rounded, -kMost, kMost)) : to_wide(number);
  };
  const Wide below = whole(std::floor(real));
  const Wide above = whole(std::ceil(real));
  if (op == Equal) return {above, below};
  if (swapped) return {op == Less ? below + 1 : above, kBeyondAnyDType};
  return {-kBeyondAnyDType, op == Less ? above - 1 : below};
}

/// Compares in the dtype of `x`, with a bound that it holds. A float would lose the digits of large integers.
Tensor compare_integers(ScalarOp op, const Tensor& x, Scalar number, bool swapped) {
  if (op == NotEqual) return !compare_integers(Equal, x, number, swapped);
  auto [first, last] = solutions(op, number, swapped);
  first = std::max(first, to_wide(lowest(x.dtype())));
  last = std::min(last, to_wide(highest(x.dtype())));
  // Never true, but it still passes on an error in `x`.
  if (first > last) return x < lowest(x.dtype());
  return op == Equal ? x == from_wide(first) : swapped ? x >= from_wide(first) : x <= from_wide(last);
}

/// Whether rounding would make it 0 or an infinity.
bool is_out_of_range(Scalar number, DType dtype) {
  const double rounded = Scalar::from_bits(number.bits_as(dtype), dtype).to_double();
  return (rounded == 0 || std::isinf(rounded)) && rounded != number.to_double();
}

/// The operands, if one is a tensor and the other a number.
struct Mixed {
  Mixed(const Operand& a, const Operand& b)
      : swapped(a.tensor() == nullptr),
        tensor(swapped                 ? b.tensor()
               : b.tensor() == nullptr ? a.tensor()
                                       : nullptr),
        number((swapped ? a : b).number()) {}

  bool swapped;
  const Tensor* tensor;  ///< Else null.
  Scalar number;
};

}  // namespace

Tensor compare(ScalarOp op, const Operand& a, const Operand& b) {
  DType dtype = common_dtype(a, b);
  if (const auto [swapped, x, number] = Mixed(a, b); x != nullptr) {
    if (is_integer(x->dtype()) && (is_float(dtype) || !number.fits(dtype)))
      return compare_integers(op, *x, number, swapped);
    // Any other number is rounded as the elements were, so that the float16 made from 0.1 equals 0.1.
    if (is_16_bit_float(dtype) && is_out_of_range(number, dtype)) dtype = DType::Float64;
  }
  return primitive::map(op, dtype, {&a, &b});
}

Tensor extremum(ScalarOp op, const Operand& a, const Operand& b) {
  const DType dtype = common_dtype(a, b);
  if (const auto [swapped, x, number] = Mixed(a, b);
      x != nullptr && !number.fits(dtype) && (to_wide(number) < 0) == (op == Maximum)) {
    return extremum(op, *x, op == Maximum ? lowest(dtype) : highest(dtype));
  }
  return primitive::map(op, dtype, {&a, &b});
}

}  // namespace tarry
