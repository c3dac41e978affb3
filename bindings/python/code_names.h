#pragma once

#include <string>
#include <vector>

#include "bindings.h"

namespace tarry::python {

/// The names that a function's bytecode uses, by what it does with them.
struct CodeNames {
  explicit CodeNames(PyCodeObject* code);

  struct Attribute {
    std::string owner;  ///< The name just before the dot, or empty.
    std::string name;
  };

  std::vector<nb::object> globals;
  std::vector<Attribute> attributes;
  std::vector<std::string> imports;
};

/// A string as UTF-8, with lone surrogates kept.
std::string utf8_of(nb::handle text);

}  // namespace tarry::python
