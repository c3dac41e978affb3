#pragma once

#include <cstdint>

// The tuning constants of the CPU's depthwise convolutions. None changes a result, or the text of a kernel.

namespace tarry::cpu {

// launch/depthwise_kernel.cpp

/// The sums that wait for the epilogue.
/// Unit: bytes. Reasoned: half of a small first-level cache. MobileNetV2 is as quick at half and at twice
/// this.
inline constexpr std::int64_t kDepthwiseSumBytes = 16 << 10;

/// The filters of a block of channels, which are read again for every 8 pixels.
/// Unit: bytes. Reasoned: the other half. It is 80 channels of 7 x 7 windows, and 450 of 3 x 3.
inline constexpr std::int64_t kDepthwiseFilterBytes = 16 << 10;

/// The pixels and channels are cut into at least this many tasks for each thread, if they can be.
/// Unit: tasks. Reasoned: the others can then take over most of the work of a thread that is held up.
inline constexpr std::int64_t kDepthwiseTasksPerThread = 4;

/// What a result costs besides its taps, for choosing how many threads to wake.
/// Unit: additions. Reasoned: a bias, a clip, and two stores and a load.
inline constexpr std::int64_t kDepthwiseEpilogueWork = 8;

// A halo in tile fusion: launch/tile_fused_kernel.cpp

/// The part of a depthwise convolution's image that one task computes, without its halo.
/// Unit: bytes. Reasoned: with the halo and the next stage's rows, that fits a second-level cache of 512 kB.
inline constexpr std::int64_t kHaloBlockBytes = 192 << 10;

/// The stage before it computes so many rows at once.
/// Unit: rows. Case: MobileNetV2, which takes a sixth longer at a quarter of the value.
inline constexpr std::int64_t kHaloStageRows = 96;

}  // namespace tarry::cpu
