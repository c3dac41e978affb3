#pragma once

#include <cstdint>
#include <string_view>

#include "graph/graph.h"

// The process's table of file names, op names and scopes. Reports outlive the code that they describe, and
// sites hold plain pointers, so nothing here is ever freed.

namespace tarry::inspect {

/// An equal string that lasts.
const char* intern(std::string_view text);

/// The id, for a `CallSite`, of the scope with this path. 0 is no scope.
std::uint32_t scope_id(std::string_view path);
std::string_view scope_path(std::uint32_t id);

/// A site with interned names, none of them null. Two of those are equal if their pointers are.
CallSite lasting(const CallSite& site);
/// The graph with lasting sites.
Graph lasting(Graph graph);

}  // namespace tarry::inspect
