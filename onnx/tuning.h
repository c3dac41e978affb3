#pragma once

#include <cstdint>

// The tuning constants of the ONNX importer. Each row gives its unit, and either the case that called for it
// or its reasoning.

namespace tarry::onnx {

/// The largest tensor whose elements the host keeps track of.
/// Unit: elements. Reasoned: shapes and pads have at most 16, and a list of split sizes seldom more. Working
/// out this many on the host costs about as much as recording a node.
inline constexpr std::int64_t kMostKnownElements = 256;

}  // namespace tarry::onnx
