#pragma once

#include <string>
#include <string_view>

#include <fmt/format.h>

namespace tarry::cuda {

/// Lines of CUDA C++, indented by their braces.
class SourceText {
 public:
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    add(fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  void add(std::string_view line) {
    if (line.starts_with('}')) --depth_;
    text_.append(2 * depth_, ' ').append(line).push_back('\n');
    if (line.ends_with('{')) ++depth_;
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  int depth_ = 0;
};

}  // namespace tarry::cuda
