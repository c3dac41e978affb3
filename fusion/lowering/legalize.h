#pragma once

#include "graph/plan.h"

// Legalisation writes the numerical policy into a loop program, so that no back end decides it and all agree.
// Lowering leaves each value in the dtype that the user sees. After this pass:
//
// - A narrow float (float16, bfloat16) is only loaded, stored, selected, bitcast, and cast to or from
//   float32. Its arithmetic is done in float32, and rounded back after each op, so that fusion changes no
//   bits.
// - A storage-only dtype (float8 and narrower) is uint8. Its conversions were recorded as composites.
// - Arithmetic on bools is logic.
// - Each reduction and scan says how it accumulates (`Value::accumulation`): a float sum in blocks, and a
//   running float sum in float64.
//
// For `cumsum(x * y)` in bfloat16:
//
//   before   v0 = b0[i0] * b1[i0]
//            v1 = scan add(float32(v0) for i0)
//
//   after    v0 = bfloat16(float32(b0[i0]) * float32(b1[i0]))
//            v1 = scan add(float32(v0) for i0 (in float64))
//
// Two kinds of rule are not applied here. One that sets a tensor's dtype is applied as the op is recorded
// (ops/primitives.cpp): a reduction, a scan or a combining scatter of narrow floats is a float32 tensor and
// then a cast. The special cases of single ops, such as NaN in `maximum`, are defined in graph/scalar_op.h.

namespace tarry::fusion {

/// For a program that has no loops yet. It may renumber the values.
void legalize(Step& step);

}  // namespace tarry::fusion
