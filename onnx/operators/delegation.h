#pragma once

#include <cstdint>
#include <string_view>

#include "onnx/operators/invocation.h"

namespace tarry::onnx {

/// For an operator that wraps one of the standard's: that one's first output, on other inputs and attributes.
/// The inputs must be such that it reads none of them back.
Tensor run_standard(std::string_view name, const Data& inputs, Attributes attributes, Invocation& wrapper,
                    std::int64_t opset = 13);

}  // namespace tarry::onnx
