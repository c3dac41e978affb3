#pragma once

#include <cstdint>

// The tuning constants of attention on the CPU.

namespace tarry::cpu {

// launch/attention/kernel.cpp

/// The most rows in a task. They share each panel of keys and values, but skip only the keys that all skip.
/// Unit: rows. Case: causal attention, where a block wastes half a square of its own height.
inline constexpr std::int64_t kMostAttentionRows = 48;

/// What a matrix costs beside its multiply-adds, however small: packing, cache misses and calls.
/// Unit: additions. Case: MiniLM at 16 tokens, whose 12 heads are quicker on two threads than on one.
inline constexpr double kAttentionMatrixWork = 1 << 15;

/// The scores that go through both passes of the softmax before the next ones start.
/// Unit: bytes. Reasoned: half of a first-level cache. The rows in a pass overlap their horizontal
/// reductions.
inline constexpr std::int64_t kSoftmaxPassBytes = 16 << 10;

// loops/attention/mask_emitter.cpp and launch/attention/visible_keys.cpp

/// A key is taken for hidden if its score must be lower than this. A wrong guess only costs time.
/// Unit: a score. Reasoned: well above the mildest usual fill, -10000, and far below any real score.
inline constexpr float kHighestHiddenScore = -1000;

/// The bound on a matrix's sums is raised to this, or to this times a power of `kSumBoundRatio`. Heads then
/// mostly have the same bound, and share one scan of their mask.
/// Unit: a sum. Reasoned: heads of 64 with elements up to 8. Scaled by 1/8, it leaves a fill of -10000
/// hidden.
inline constexpr float kLeastSumBound = 8192;

/// Unit: a ratio. Reasoned: large enough for few distinct bounds, small enough to leave a fill of -1e9
/// hidden.
inline constexpr float kSumBoundRatio = 8;

/// Scans are shared for this many of the lowest bounds.
/// Unit: bounds. Reasoned: the last allows heads of 64 with elements up to 180.
inline constexpr int kSharedSumBounds = 4;

}  // namespace tarry::cpu
