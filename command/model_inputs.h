#pragma once

#include <vector>

#include <tarry/onnx.h>

#include "arguments.h"

namespace tarry::command {

/// The inputs that the arguments give, and seeded ones for the others that the model needs.
onnx::Values choose_inputs(const std::vector<onnx::Port>& ports, const Arguments& arguments);

}  // namespace tarry::command
