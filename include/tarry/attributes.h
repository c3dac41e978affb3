#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tarry/error.h"

namespace tarry {

/// A named constant that one call gives its function, such as `{"inverse", true}`. Plans are cached under
/// their attributes, so a number that changes from call to call is better passed as a tensor.
struct Attribute {
  using Value = std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>>;

  std::string name;
  Value value;
};

/// The value of the attribute `name`. Throws unless there is one, of exactly that type.
template <class T>
const T& attribute(std::span<const Attribute> attributes, std::string_view name) {
  for (const Attribute& each : attributes) {
    if (each.name != name) continue;
    if (const T* const value = std::get_if<T>(&each.value)) return *value;
    throw Error(ErrorKind::Type, "its attribute '" + each.name + "' is of another type");
  }
  throw Error(ErrorKind::Value, "it needs the attribute '" + std::string(name) + "'");
}

}  // namespace tarry
