#pragma once

#include "io/file.h"
#include "onnx/format/messages.h"
#include "onnx/interpreter/linked_model.h"

namespace tarry::onnx {

/// Finds each node's operator and each name's slot, inlines functions, and puts the nodes in an order in
/// which they can run. If the model needs anything that Tarry lacks, the error lists it all.
LinkedModel link(const ModelMessage& message, const FileUse& use, Device device);

}  // namespace tarry::onnx
