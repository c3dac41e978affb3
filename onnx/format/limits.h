#pragma once

#include <cstdint>

// What the reader refuses, so that a small file cannot take much time, memory or stack. See docs/limits.md.

namespace tarry::onnx {

/// Graphs inside the attributes of nodes, one within another.
inline constexpr int kDeepestSubgraph = 32;
/// Messages and texts that are read: nodes, attributes, tensors, names. Each takes more memory than file.
inline constexpr std::int64_t kMostEntries = std::int64_t{1} << 22;
/// Numbers in the list of one attribute.
inline constexpr std::int64_t kLongestList = std::int64_t{1} << 24;
/// A model's sparse tensors may have `kSparseGrowth` elements for each stored value, and this many bytes
/// more.
inline constexpr std::int64_t kSparseAllowance = std::int64_t{64} << 20;
inline constexpr std::int64_t kSparseGrowth = 1024;
/// Tensors may share external data, until they come to this many times the size of its file.
inline constexpr std::uint64_t kMostSharing = 64;

}  // namespace tarry::onnx
