#include "inspect/lines.h"

#include <filesystem>
#include <fstream>

namespace tarry::inspect {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestLine = 240;
constexpr std::uintmax_t kLargestFile = 16 << 20;

/// A compiler may name a file from the build folder, which is likely to be above the program.
fs::path find_source(const fs::path& name) {
  std::error_code error;
  if (name.is_absolute() || fs::exists(name, error)) return name;
  for (fs::path folder = fs::read_symlink("/proc/self/exe", error); folder.has_relative_path();) {
    folder = folder.parent_path();
    if (fs::exists(folder / name, error)) return folder / name;
  }
  return name;
}

std::vector<std::string> lines_in(const fs::path& path) {
  std::vector<std::string> lines;
  std::error_code error;
  if (fs::file_size(path, error) > kLargestFile) return lines;  // So is an error, as for a pipe.
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  if (!lines.empty() && lines.front().starts_with("\xEF\xBB\xBF")) lines.front().erase(0, 3);
  return lines;
}

}  // namespace

Lines::Lines(Report::LineReader read) : read_(std::move(read)) {
  if (read_) return;
  read_ = [files = std::map<std::string, std::vector<std::string>>()](const std::string& file,
                                                                      int line) mutable {
    const auto [known, is_new] = files.try_emplace(file);
    if (is_new) known->second = lines_in(find_source(file));
    return line > 0 && line <= std::ssize(known->second) ? known->second[line - 1] : "";
  };
}

std::string Lines::text(const CallSite& site) const {
  if (const auto added = added_.find({site.file, site.line}); added != added_.end()) return added->second;
  if (!read_ || site.line == 0 || site.line == CallSite::kNamedPlace) return "";
  std::string text = read_(site.file, static_cast<int>(site.line));
  text.erase(0, text.find_first_not_of(" \t"));
  text.erase(std::min(text.find_last_not_of(" \t\r\n") + 1, kLongestLine));
  return text;
}

}  // namespace tarry::inspect
