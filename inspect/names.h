#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "graph/graph.h"

// The process's tables of file names, op names and scopes. Reports outlive the code that they describe, and a
// site holds plain pointers and a number, which own nothing.

namespace tarry::inspect {

/// An equal string that is never freed.
const char* intern(std::string_view text);

/// The id, for a report's `CallSite`, of the scope with this path. 0 is no scope.
std::uint32_t scope_id(std::string_view path);
/// Empty for a scope that has been forgotten.
std::string scope_path(std::uint32_t id);

/// A site with interned names, none of them null. Two of those are equal if their pointers are.
CallSite lasting(const CallSite& site);
/// The graph with lasting sites.
Graph lasting(Graph graph);

}  // namespace tarry::inspect
