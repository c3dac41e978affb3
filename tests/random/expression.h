#pragma once

#include <string>
#include <tuple>
#include <vector>

#include <fmt/ranges.h>

#include "tarry/format.h"
#include "tarry/tensor.h"

namespace tarry::testing {

/// A tensor, and the C++ that makes it.
struct Expression {
  Tensor tensor;
  std::string text;
};

inline std::string text_of(const Expression& expression) { return expression.text; }
inline std::string text_of(const Shape& shape) {
  return fmt::format("{{{}}}", fmt::join(shape.begin(), shape.end(), ", "));
}
inline std::string text_of(DType dtype) { return fmt::format("{}", dtype); }
inline std::string text_of(const char* text) { return fmt::format("\"{}\"", text); }
std::string text_of(const auto& value) {
  if constexpr (std::is_enum_v<std::decay_t<decltype(value)>>) {
    return std::to_string(static_cast<int>(value));
  } else {
    return fmt::format("{}", value);
  }
}

inline const Tensor& argument(const Expression& expression) { return expression.tensor; }
const auto& argument(const auto& value) { return value; }

Expression call(const char* name, const auto& function, const auto&... arguments) {
  const std::vector<std::string> texts{text_of(arguments)...};
  return {function(argument(arguments)...), fmt::format("{}({})", name, fmt::join(texts, ", "))};
}

/// Calls a function on expressions and plain values. The braces fix the order in which their dice are rolled.
#define CALL(function, ...)                                                                    \
  std::apply(                                                                                  \
      [](const auto&... all) {                                                                 \
        return call(#function, [](const auto&... each) { return function(each...); }, all...); \
      },                                                                                       \
      std::tuple{__VA_ARGS__})

}  // namespace tarry::testing
