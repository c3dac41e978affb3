#pragma once

#include <map>
#include <string>
#include <vector>

#include "tarry/explain.h"

namespace tarry::inspect {

/// The text of lines of the user's program.
class Lines {
 public:
  /// Those that are added, and no others.
  Lines() = default;
  /// Those that `read` gives or, without it, those in the files.
  explicit Lines(Report::LineReader read);

  /// Cut short, and empty if it is unknown. The site is lasting.
  std::string text(const CallSite& site) const;
  void add(const CallSite& site, std::string text) { added_[{site.file, site.line}] = std::move(text); }

 private:
  Report::LineReader read_;
  std::map<std::pair<const char*, std::uint32_t>, std::string> added_;
};

}  // namespace tarry::inspect
