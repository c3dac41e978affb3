#pragma once

#include <span>
#include <string>

#include "inspect/analysis.h"
#include "inspect/lines.h"

namespace tarry::inspect {

/// A report's JSON as its page wants it: with each source once, the edges in each kernel, and the user's
/// lines.
std::string page_json(std::span<const Analysis> graphs, const Lines& lines);

}  // namespace tarry::inspect
