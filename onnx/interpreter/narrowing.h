#pragma once

#include <map>

#include "onnx/interpreter/linked_model.h"
#include "tarry/onnx.h"

// Makes products with constant weights take narrow operands (onnx/operators/narrow_products.h). In a QDQ file
// they take the quants that the file has. Other float32 products follow the model's precision.
//
//     MatMul(DequantizeLinear(x, ...), DequantizeLinear(w, ...))   ->   MatMul(x, w, ...) in 8 bits
//     MatMul(x, w), at a precision of int8     ->   MatMul(QuantizeEachRow(x), quants of w, ...) in 8 bits

namespace tarry::onnx {

/// A DequantizeLinear node.
struct Dequantization {
  Slot quants;
  Slot scale;
  Slot zero_point;
  Attributes attributes;
};
/// By their outputs.
using Dequantizations = std::map<Slot, Dequantization>;

/// Call it before constants are folded, which removes a weight's.
Dequantizations find_dequantizations(const LinkedModel& model);

/// Call it after they are folded and before they are computed, so that float weights which it makes needless
/// never are.
void narrow_products(LinkedModel& model, const Dequantizations& dequantizations, Precision precision);

}  // namespace tarry::onnx
