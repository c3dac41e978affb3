#pragma once

#include "tarry/dtype.h"
#include "tarry/error.h"
#include "tarry/scalar.h"

namespace tarry {

/// The dtype of an op on a tensor and a plain number: the tensor's, unless the number is of a wider kind.
constexpr DType result_type(DType tensor, Scalar number) {
  const DType own = number.dtype();
  return is_float(tensor) || own == DType::Bool || (is_integer(tensor) && is_integer(own)) ? tensor : own;
}

/// Whether promotion within one kind (bool, integer or float) leads from `from` to `to`.
TARRY_API bool can_cast(DType from, DType to);

struct FloatInfo {
  int bits;
  double eps;
  double max;
  double min;
  double smallest_normal;
  DType dtype;
};
TARRY_API FloatInfo finfo(DType dtype, CallSite site = CallSite());

struct IntegerInfo {
  int bits;
  std::uint64_t max;
  std::int64_t min;
  DType dtype;
};
TARRY_API IntegerInfo iinfo(DType dtype, CallSite site = CallSite());

}  // namespace tarry
