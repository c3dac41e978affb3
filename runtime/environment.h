#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tarry {

// Environment variables. One that is set to something unreadable is an error that names it.

std::optional<std::string> environment_text(const char* name);
/// From 1, on, true or yes, and from 0, off, false or no. Empty counts as unset.
std::optional<bool> environment_flag(const char* name);
std::optional<std::int64_t> environment_integer(const char* name, std::int64_t least, std::int64_t most);

}  // namespace tarry
