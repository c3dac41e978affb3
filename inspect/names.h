#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "tarry/callers.h"

// The process's tables of file names, op names, chains of callers and scopes. A site owns none of these, and
// a report may outlive the code that it describes, so reports point into the tables.

namespace tarry::inspect {

/// An equal string that is never freed.
const char* intern(std::string_view text);

/// The id, for a report's `CallSite`, of the scope with this path. 0 is no scope.
std::uint32_t scope_id(std::string_view path);
/// Empty for a scope that has been forgotten.
std::string scope_path(std::uint32_t id);

/// The lines that led to a site, the innermost first.
std::vector<CallSite> callers_of(const CallSite& site);

/// A site with interned names, none of them null. Two of those are equal, callers and all, if their pointers
/// are.
CallSite lasting(const CallSite& site);
/// The graph with lasting sites.
Graph lasting(Graph graph);

}  // namespace tarry::inspect
