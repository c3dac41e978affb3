#pragma once

#include <concepts>
#include <string_view>

#include <fmt/format.h>

#include "tarry/tensor.h"

namespace tarry {

/// Formats a value as its `to_string`, with fmt's usual width and alignment.
struct StringFormatter : fmt::formatter<std::string_view> {
  auto format(const auto& value, auto& context) const {
    return fmt::formatter<std::string_view>::format(to_string(value), context);
  }
};

}  // namespace tarry

template <>
struct fmt::formatter<tarry::Tensor> : tarry::StringFormatter {};
template <>
struct fmt::formatter<tarry::Shape> : tarry::StringFormatter {};
template <>
struct fmt::formatter<tarry::DType> : tarry::StringFormatter {};
template <>
struct fmt::formatter<tarry::Device> : tarry::StringFormatter {};
