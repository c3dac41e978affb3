#pragma once

#include "onnx/format/fields.h"
#include "onnx/format/lacks.h"
#include "tarry/onnx.h"

namespace tarry::onnx {

/// Reads a `ValueInfoProto`.
Port read_port(Fields field, Lacks& lacks);

}  // namespace tarry::onnx
