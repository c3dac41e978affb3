#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "onnx/operators/operator.h"

namespace tarry::onnx {

/// The operator that runs a node at this version of its domain. What the node needs and Tarry lacks is added
/// to `lacks`, and the result may then be null.
const Operator* operator_for(const NodeMessage& node, std::int64_t opset, std::set<std::string>& lacks);

}  // namespace tarry::onnx
