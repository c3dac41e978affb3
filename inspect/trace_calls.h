#pragma once

#include <vector>

#include <nlohmann/json.hpp>

#include "graph/extern_call.h"
#include "inspect/json_field.h"

// Extern calls in traces. A trace has no code, so a call that is read back gets the library's function of its
// name, or if it is a custom op's, one that only fails.

namespace tarry::inspect {

/// Adds a call's fields to those of its op.
void encode_call(const ExternCall& call, nlohmann::json& op);
std::shared_ptr<const ExternCall> decode_call(const Field& op);

/// What is wrong with a `Call` or a `Result` of a decoded graph, whose ops are otherwise sound. Or null.
const char* problem_with_call(const Graph& graph, OpId id);

/// Rewrites the ops of a version 1 graph as version 2 has them. Their numbers stay.
nlohmann::json upgrade_calls(nlohmann::json ops);

}  // namespace tarry::inspect
