#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include <fmt/ranges.h>

#include "kernels/cuda/emit/source_text.h"

namespace tarry::cuda {

/// Source in which statements on a thread's items are held back, so that a run of them shares one loop:
/// `EACH_ITEM { a[k] = ...; b[k] = ...; }`. Fewer loops compile faster.
class ItemText {
 public:
  /// A line that follows all those held back.
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    flush();
    out_.line(format, std::forward<Arguments>(arguments)...);
  }

  /// A line that goes before those held back, and so must not read what they write.
  void early(std::string_view text) { out_.add(text); }

  /// A statement that is done for each item if `each`, and else once.
  void statement(bool each, const std::string& text) {
    if (each) return held_.push_back(text);
    line("{}", text);
  }

  void declare_array(std::string_view type, const std::string& name) {
    arrays_[type].push_back(name + "[kItems]");
  }

  void flush() {
    for (const auto& [type, names] : std::exchange(arrays_, {}))
      out_.line("{} {};", type, fmt::join(names, ", "));
    if (held_.size() == 1) out_.add("EACH_ITEM " + held_.front());
    if (held_.size() > 1) {
      out_.add("EACH_ITEM {");
      for (const std::string& text : held_) out_.add(text);
      out_.add("}");
    }
    held_.clear();
  }

  const std::string& text() const { return out_.text(); }

 private:
  SourceText out_;
  std::map<std::string_view, std::vector<std::string>> arrays_;
  std::vector<std::string> held_;
};

}  // namespace tarry::cuda
