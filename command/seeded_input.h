#pragma once

#include <tarry/onnx.h>

#include "input_shapes.h"

namespace tarry::command {

/// A tensor that the model is likely to accept for this input, drawn from the global generator.
Tensor seeded_input(const onnx::Port& port, InputShapes& shapes);

}  // namespace tarry::command
