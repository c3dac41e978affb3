#pragma once

#include "onnx/interpreter/linked_model.h"

// The work that is done once, at load. Each leaves instructions or constants that nothing reads.

namespace tarry::onnx {

/// Runs the nodes whose inputs are all constants, and makes their outputs constants. It only records them.
void fold_constants(LinkedModel& model);
/// Computes the constants that folding recorded, in one flush.
void compute_constants(LinkedModel& model);
/// Lets each operator that wants to rearrange its weights.
void prepare_operators(LinkedModel& model);
/// Stores each constant in panels that only products read, and all in one way.
void store_weights_in_panels(LinkedModel& model, const FileUse& use);

}  // namespace tarry::onnx
