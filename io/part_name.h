#pragma once

#include <optional>
#include <string>

namespace tarry {

/// The path of one file among several that hold a model, such as "model-00002-of-00003.gguf".
struct PartName {
  static std::optional<PartName> parse(const std::string& path);
  std::string path() const;

  std::string stem;
  std::size_t number;  ///< From 1.
  std::size_t count;
  std::string extension;
};

}  // namespace tarry
