#pragma once

#include <atomic>
#include <string>

#include "tarry/error.h"

// A site can name the lines that led to it, so that reports and errors tell a helper's uses apart:
//
//     Tensor dense(const Tensor& x, const Tensor& w, CallSite caller = CallSite()) {
//       return matmul(x, w, called_from(CallSite(), caller));  // layers.cpp:12 < model.cpp:40
//     }

namespace tarry {

/// `site` with `caller`, and the callers of that, in the place of any that it had. Each distinct chain is
/// kept for good, up to 4 MiB in all. Past that, a new one is left out and `site` comes back as it is.
TARRY_API CallSite called_from(const CallSite& site, const CallSite& caller);

/// The next site outwards, which lasts as long as the process, or null.
TARRY_API const CallSite* caller_of(const CallSite& site);

/// "layers.py:12 < model.py:40".
TARRY_API std::string to_string(const CallSite& site);

/// True while a profile, a trace or a check is on. It is for a binding that looks for callers only then, and
/// cannot afford a call at each op to ask.
TARRY_API const std::atomic<bool>& watched_flag();

}  // namespace tarry
