#include "output.h"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <stdexcept>
#include <system_error>

#include <fmt/format.h>

#include "actions.h"

namespace tarry::command {

int print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return 0;
  throw std::system_error(errno, std::generic_category(), "cannot write the output");
}

void refuse_to_replace_file(const Arguments& arguments) {
  std::error_code missing;
  if (std::filesystem::equivalent(arguments.file, arguments.output, missing)) {
    throw std::invalid_argument(
        fmt::format("the output would replace the {}", is_model(arguments) ? "model" : "trace"));
  }
}

std::string shown(const std::string& name) {
  const std::string quoted = fmt::format("{:?}", name);
  return !name.empty() && quoted == '"' + name + '"' ? name : quoted;
}

}  // namespace tarry::command
