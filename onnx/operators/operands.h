#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "onnx/operators/invocation.h"

// How operators turn a node's inputs into the arguments of Tarry's calls.

namespace tarry::onnx {

/// An input as an `Operand`. A known number is passed as a number, as a program would pass it: that saves an
/// op, and lets calls such as `pow` look at it.
class TensorOrNumber {
 public:
  TensorOrNumber(Tensor tensor) : tensor_(std::move(tensor)) {}
  TensorOrNumber(Scalar number) : number_(number) {}

  /// It refers to this.
  operator Operand() const { return number_ ? Operand(*number_) : Operand(tensor_); }
  const std::optional<Scalar>& number() const { return number_; }

 private:
  Tensor tensor_;
  std::optional<Scalar> number_;
};

/// An input that broadcasts against `other`.
TensorOrNumber operand_beside(const Invocation& node, int input, const Shape& other);
/// The inputs `first` and `first + 1`, which have one dtype and broadcast. At most one is a number.
std::pair<TensorOrNumber, TensorOrNumber> operand_pair(const Invocation& node, int first = 0);
/// An input of one element, at rank 0.
TensorOrNumber scalar_input(const Invocation& node, int input);
/// An input that must hold floats.
Tensor float_input(const Invocation& node, int input);
/// The standard never promotes. An input that is left out passes.
void require_dtype(const Invocation& node, int input, DType dtype);

/// Sizes or axes, of which there must be no more than a tensor can have.
Shape to_shape(std::span<const std::int64_t> list);
/// The dimension that the attribute "axis" names.
int axis_of(const Invocation& node, const Tensor& x, std::optional<std::int64_t> otherwise);

/// The dimensions from `first` up to `end` as one. If there are none, it has size 1.
Tensor merge_dims(const Tensor& x, int first, int end);
/// In the dtype for a formula on real numbers: the working dtype for floats, and float64 for integers.
Tensor as_real(const Tensor& x);

}  // namespace tarry::onnx
