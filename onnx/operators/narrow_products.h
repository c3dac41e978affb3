#pragma once

#include "onnx/operators/operator.h"

// MatMul, Gemm and Conv with operands of 8 or 16 bits, and a float32 result. No file can name these
// operators: onnx/interpreter/narrowing.h puts them in place of the standard's, whose attributes they keep.
// The weight is a constant, and a Gemm does not transpose its activations.

namespace tarry::onnx {

/// Their inputs. With bfloat16 there are only the first three.
namespace narrow_input {
inline constexpr int kActivations = 0;
inline constexpr int kWeight = 1;
inline constexpr int kBias = 2;
inline constexpr int kActivationScale = 3;
inline constexpr int kActivationZeroPoint = 4;
inline constexpr int kWeightScale = 5;
inline constexpr int kWeightZeroPoint = 6;
}  // namespace narrow_input

/// The one that stands for a standard operator. Null if there is none.
const Operator* narrow_form_of(const Operator& standard);

// These make activations from float32. The last two give quants, their scales and their zero points.
extern const Operator kRoundToBFloat16;
extern const Operator kQuantizeEachRow;
extern const Operator kQuantizeEachImage;

}  // namespace tarry::onnx
