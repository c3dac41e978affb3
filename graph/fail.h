#pragma once

#include <string>
#include <string_view>

#include "tarry/error.h"
#include "tarry/format.h"

namespace tarry {

/// An error that names the op and the caller's line around `problem`.
Error error_at(const CallSite& site, ErrorKind kind, std::string_view problem);

template <class... Args>
[[noreturn, gnu::cold]] void fail(const CallSite& site, ErrorKind kind, fmt::format_string<Args...> problem,
                                  Args&&... args) {
  throw error_at(site, kind, fmt::format(problem, std::forward<Args>(args)...));
}

/// For what no input can cause. It throws, since the library never aborts.
[[noreturn]] void internal_error(std::string_view problem, CallSite site = CallSite());

}  // namespace tarry
