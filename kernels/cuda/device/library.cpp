#include "kernels/cuda/device/library.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "graph/scalar_op.h"

namespace tarry::cuda {
namespace {

static_assert(Philox::kRounds == 10 && Philox::kMultipliers[0] == 0xD2511F53 &&
                  Philox::kMultipliers[1] == 0xCD9E8D57 && Philox::kKeySteps[0] == 0x9E3779B9 &&
                  Philox::kKeySteps[1] == 0xBB67AE85,
              "as scalar.cuh has them");

constexpr std::size_t kNowhere = std::string_view::npos;

struct Definition {
  std::string_view name;
  std::string code;
};

/// Without blank lines too. Editing a comment then changes no kernel's source, and so no key in the cache.
std::string without_comments(std::string_view text) {
  std::string code;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const std::size_t last = line.substr(0, line.find("//")).find_last_not_of(' ');
    if (last != kNowhere) code.append(line.substr(0, last + 1)).push_back('\n');
  }
  return code;
}

std::vector<Definition> split_into_definitions(std::string_view text) {
  constexpr std::string_view kOpening = "\n\n/// `";
  std::vector<Definition> definitions;
  for (std::size_t start = text.find(kOpening); start != kNowhere;) {
    const std::size_t name = start + kOpening.size();
    const std::size_t end = text.find(kOpening, name);
    definitions.push_back({.name = text.substr(name, text.find('`', name) - name),
                           .code = without_comments(text.substr(start, end - start))});
    start = end;
  }
  return definitions;
}

/// Whether `name` is in `code` as a whole identifier: "stored0" does not name `store`.
bool names(std::string_view code, std::string_view name) {
  const auto is_in_identifier = [&](std::size_t at) {
    const char c = at < code.size() ? code[at] : ' ';
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  for (std::size_t at = code.find(name); at != kNowhere; at = code.find(name, at + 1)) {
    if ((at == 0 || !is_in_identifier(at - 1)) && !is_in_identifier(at + name.size())) return true;
  }
  return false;
}

}  // namespace

std::string link_with_library(std::string_view settings, std::string_view kernel) {
  static const std::string types = without_comments(kTypesText);
  static const std::vector<Definition> library = split_into_definitions(kLibraryText);

  // A definition uses only earlier ones, so one pass backwards finds all that are needed.
  std::string code = '\n' + std::string(kernel);
  for (const Definition& definition : library | std::views::reverse) {
    if (names(code, definition.name)) code.insert(0, definition.code);
  }
  return types + std::string(settings) + '\n' + code;
}

std::string sort_kernels() { return without_comments(kSortText); }

}  // namespace tarry::cuda
