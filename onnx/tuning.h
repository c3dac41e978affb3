#pragma once

#include <cstdint>

// The tuning constants of the ONNX importer. Each row gives its unit, and either the case that called for it
// or its reasoning.

namespace tarry::onnx {

/// The largest tensor whose elements the host keeps track of.
/// Unit: elements. Reasoned: shapes and pads have at most 16, and a list of split sizes seldom more. Working
/// out this many on the host costs about as much as recording a node.
inline constexpr std::int64_t kMostKnownElements = 256;

/// The smallest weight that is stored in panels.
/// Unit: elements. Reasoned: 64 KiB, from where the CPU would keep a packed copy.
inline constexpr std::int64_t kLeastPanelledElements = 1 << 14;

/// The steps of K that one task copies into a panel.
/// Unit: steps. Reasoned: 16 KiB of the panel, which stay in the first-level cache while it is transposed.
inline constexpr std::int64_t kRearrangedSteps = 64;

/// The longest Fourier transform that is one product with a matrix. Longer ones are factored.
/// Unit: values. Reasoned: the matrix then takes 64 KiB, and factoring would save less arithmetic than its
/// further passes through memory cost.
inline constexpr std::int64_t kLongestDirectTransform = 64;

/// The most ops that the host evaluates for one node's result.
/// Unit: ops. Reasoned: a Concat takes two for each input, and this also bounds the recursion.
inline constexpr int kMostOpsOnHost = 256;

/// A node of constants is not folded if its result has this many more elements than its inputs.
/// Unit: elements. Reasoned: a table of positions is smaller and dear to compute. A larger result is a
/// broadcast or a fill, which costs nothing inside the kernel that reads it.
inline constexpr std::int64_t kMostFoldedGrowth = 1 << 18;

}  // namespace tarry::onnx
