#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tarry/dtype.h"

namespace tarry::onnx {

/// The dtype for a number of `TensorProto.DataType`, if Tarry has one.
std::optional<DType> dtype_for(std::int64_t element_type);
/// The standard's name for it, such as "STRING", or else the number.
std::string element_type_name(std::int64_t element_type);

}  // namespace tarry::onnx
