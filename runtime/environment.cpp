#include "runtime/environment.h"

#include <charconv>
#include <cstdlib>

#include <strings.h>

#include "graph/fail.h"

namespace tarry {

std::optional<std::string> environment_text(const char* name) {
  const char* const text = std::getenv(name);
  return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

std::optional<bool> environment_flag(const char* name) {
  const std::string text = environment_text(name).value_or("");
  if (text.empty()) return std::nullopt;
  for (const char* word : {"1", "on", "true", "yes"}) {
    if (strcasecmp(text.c_str(), word) == 0) return true;
  }
  for (const char* word : {"0", "off", "false", "no"}) {
    if (strcasecmp(text.c_str(), word) == 0) return false;
  }
  throw Error(ErrorKind::Value, fmt::format("{} is '{}', but must be 0 or 1", name, text));
}

std::optional<std::int64_t> environment_integer(const char* name, std::int64_t least, std::int64_t most) {
  const std::string text = environment_text(name).value_or("");
  if (text.empty()) return std::nullopt;
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && *end == '\0' && value >= least && value <= most) return value;
  throw Error(ErrorKind::Value,
              fmt::format("{} is '{}', but must be a whole number from {} to {}", name, text, least, most));
}

}  // namespace tarry
