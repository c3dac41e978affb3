#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "onnx/interpreter/linked_model.h"

// Each of these adds to `lacks` what a node needs and Tarry does not have.

namespace tarry::onnx {

/// The operator that runs a node at this version of its domain, or null.
const Operator* operator_for(const NodeMessage& node, std::int64_t opset, std::set<std::string>& lacks);
void note_lacking_options(const Instruction& instruction, std::set<std::string>& lacks);

}  // namespace tarry::onnx
