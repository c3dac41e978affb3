#pragma once

#include <fmt/core.h>

#include "tarry/control.h"

namespace tarry {

bool is_logged(LogLevel level);
void send_to_log(LogLevel level, std::string_view message) noexcept;

/// Tells the host program, if it listens. Call it with no leaf lock held.
template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> message, Args&&... args) {
  if (is_logged(level)) send_to_log(level, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace tarry
