#pragma once

#include "io/file.h"
#include "onnx/format/messages.h"

namespace tarry::onnx {

/// Reads a file and its external data. Tensors go to the device of the file's options.
ModelMessage read_model(const InputFile& file);
/// The same from a file's contents. `use` names them in errors.
ModelMessage read_model(Bytes bytes, const FileUse& use, const LoadOptions& options);

}  // namespace tarry::onnx
