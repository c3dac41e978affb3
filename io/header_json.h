#pragma once

#include <nlohmann/json.hpp>

#include "io/file.h"

// The JSON of safetensors headers and of their indexes.

namespace tarry {

using Json = nlohmann::json;

inline constexpr std::uint64_t kLongestHeader = 100'000'000;

/// Fails on anything but an object, and on repeated keys and runaway nesting.
Json parse_object(const FileUse& file, std::string_view text);
/// On one line if `indent` is -1.
std::string to_text(const FileUse& file, const Json& json, int indent);

}  // namespace tarry
