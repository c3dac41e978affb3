#include "io/part_name.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include <fmt/core.h>

namespace tarry {

std::optional<PartName> PartName::parse(const std::string& path) {
  constexpr std::string_view kPattern = "-#####-of-#####";
  const std::string extension = std::filesystem::path(path).extension();
  if (path.size() < kPattern.size() + extension.size()) return std::nullopt;
  const std::size_t start = path.size() - extension.size() - kPattern.size();
  const std::string numbers = path.substr(start, kPattern.size());
  const auto fits = [](char wanted, unsigned char found) {
    return wanted == '#' ? std::isdigit(found) != 0 : wanted == found;
  };
  if (!std::ranges::equal(kPattern, numbers, fits)) return std::nullopt;
  return PartName{path.substr(0, start), std::stoul(numbers.substr(1)),
                  std::stoul(numbers.substr(numbers.rfind('-') + 1)), extension};
}

std::string PartName::path() const {
  return fmt::format("{}-{:05}-of-{:05}{}", stem, number, count, extension);
}

}  // namespace tarry
