#pragma once

#include "onnx/interpreter/linked_model.h"

namespace tarry::onnx {

/// Drops the instructions, outputs and constants that nothing reads, and finds where each value is last read.
/// The model's inputs are kept to the end, so that a call that throws can give them back.
void find_liveness(LinkedModel& model);

}  // namespace tarry::onnx
