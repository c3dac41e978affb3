#pragma once

#include <cstdint>

// The sizes at which a composite changes how it is recorded. None changes what a result means.

namespace tarry {

// nn/attention.cpp

/// With more queries and more keys than this, the backward pass recomputes the attention weights by blocks.
/// Unit: tokens. Reasoned: storing them takes quadratic memory, which is 1 MiB for each float32 head here.
inline constexpr std::int64_t kMostTokensStored = 512;

/// The queries in one such block.
/// Unit: tokens. Reasoned: enough rows to repay each block's pass over the keys and the values.
inline constexpr std::int64_t kQueriesInBlock = 256;

// nn/convolution.cpp

/// The input's gradient is one convolution for each phase of the stride, up to this many. Past it, the
/// windows' gradients are stored and added up. Unit: phases. Reasoned: it covers a 2-D stride of 2, and each
/// phase is a GEMM of its own.
inline constexpr std::int64_t kMostPhases = 4;

/// A convolution to no more channels than this multiplies by all its taps at once, and then shifts and adds.
/// Unit: channels. Case: 64 channels to 8 by 3 x 3, which takes half the time so, and to 12, which gains
/// little.
inline constexpr std::int64_t kMostShiftedOutputs = 8;

/// It also needs this many input channels, since it stores a sum over them for each tap.
/// Unit: channels. Reasoned: a store and a load cost about as much as 16 multiply-adds.
inline constexpr std::int64_t kLeastShiftedInputs = 16;

/// Those sums are at most this many times as large as the image.
/// Unit: a ratio of elements. Reasoned: it admits 9 x 9 windows from 32 channels to 3.
inline constexpr std::int64_t kMostShiftedSumsRatio = 8;

// overlap.cpp

/// The shifted copies that one sum of overlapping windows adds. Wider windows are merged first.
/// Unit: copies. Reasoned: it covers the usual filters, of up to 7 taps, and each copy is a masked load.
inline constexpr std::int64_t kMostShifts = 7;

/// The neighbouring windows that one round of merging adds into one.
/// Unit: windows. Reasoned: each round divides the overlap by about this, with fewer copies than
/// `kMostShifts`.
inline constexpr std::int64_t kMergedWindows = 4;

// splitting.cpp

/// `unstack` of a computed tensor records up to this many views, which keep it one input of a plan. More
/// would crowd the queue, so they become tensors that share its memory. Unit: parts. Reasoned: a small share
/// of the queue's default bound of 16,384 ops.
inline constexpr std::int64_t kMostRecordedParts = 64;

}  // namespace tarry
