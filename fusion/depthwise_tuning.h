#pragma once

#include <cstdint>

// The optimizer's tuning constants for depthwise convolutions.

namespace tarry::fusion {

/// The largest window that the microkernel takes.
/// Unit: taps. Reasoned: it sums them all in one block, which should be no longer than a GEMM's block of K.
inline constexpr std::int64_t kMostDepthwiseTaps = 384;

/// The widest window whose taps are compiled in, so that neighbouring pixels share their loads.
/// Unit: taps. Reasoned: 8 sums, 7 weights and the image's element fill the 16 registers of AVX2.
inline constexpr std::int64_t kMostSlidingTaps = 7;

/// A GEMM is tile-fused with the depthwise convolution after it only if a window reaches over at most this
/// many tasks' shares of the image. Each thread computes that halo again.
/// Unit: shares. Reasoned: with two tasks for each thread, none then computes more than twice its own rows.
inline constexpr std::int64_t kLongestHalo = 2;

}  // namespace tarry::fusion
