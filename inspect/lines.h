#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tarry/explain.h"

namespace tarry::inspect {

/// The text of lines of the user's program.
class Lines {
 public:
  /// Knows only the lines that are added to it, as from a trace.
  Lines() = default;
  /// Gets lines from `read` or, if that is empty, from their files.
  explicit Lines(Report::LineReader read);

  /// Trimmed and cut short. Empty if the line is unknown. Sites must be `lasting`.
  std::string text(const CallSite& site) const;
  void add(const CallSite& site, std::string text) { added_[{site.file, site.line}] = std::move(text); }

 private:
  Report::LineReader read_;
  std::map<std::pair<std::string_view, std::uint32_t>, std::string> added_;
};

}  // namespace tarry::inspect
