#pragma once

#include <cstdint>

namespace tarry::fusion {

// dataflow/accumulations.cpp

/// A shorter chain holds few terms, however it is computed.
inline constexpr int kLeastAccumulationLength = 7;

// dataflow/dataflow.cpp

inline constexpr std::int64_t kWidestStencilBorder = 8;

// forms/forms.cpp

/// An element of an update by selection evaluates every piece, so longer chains are written in place.
inline constexpr int kMostFusedUpdates = 4;

// forms/gemm_forms.cpp

inline constexpr std::int64_t kLongestSmallGemmSide = 16;
inline constexpr std::int64_t kLeastUnpackedMatrixElements = 1024;
inline constexpr std::int64_t kMostUnrolledGemmPoints = 64;

// forms/known_extents.cpp

inline constexpr std::int64_t kLargestSpecializedBlock = 128;
inline constexpr std::int64_t kSmallestSpecializedBlock = 16;
inline constexpr std::int64_t kShortestShuffledLoop = 16;
inline constexpr std::int64_t kLeastShuffledKernelPoints = 512;
inline constexpr std::int64_t kLeastSpecializedStackElements = 1 << 16;

// forms/known_extents.h

inline constexpr std::int64_t kLongestUnrolledExtent = 4;
inline constexpr std::int64_t kMostUnrolledWindowPoints = 9;
inline constexpr std::int64_t kLeastUnrolledRepeats = 256;

// forms/layouts.cpp

inline constexpr std::size_t kMostLoopsPerDim = 4;

// forms/split_k.cpp

inline constexpr std::int64_t kWidestColumnStrip = 256;
/// With fewer, the partial results would be a good part of the traffic.
inline constexpr std::int64_t kLeastMemoryBoundRows = 256;
inline constexpr int kBroadcastSearchDepth = 16;
inline constexpr std::int64_t kSplitKOversubscription = 2;

// grouping/cones.cpp

inline constexpr int kInlineCostCap = 1000;
inline constexpr int kIndexingCost = 4;

// grouping/cones.h

inline constexpr std::int64_t kCostPerByteMoved = 4;

// grouping/fusion_rules.cpp

// These bound a kernel's compile time and its arguments.
inline constexpr std::size_t kMostComputationsPerKernel = 192;
inline constexpr std::size_t kMostAxesPerKernel = 24;
inline constexpr int kMostViewsPerLoad = 4;
// Costs, in additions.
inline constexpr int kMostRepeatedCost = 4;
inline constexpr int kMostGemmPrologueCost = 32;
inline constexpr std::int64_t kBorderOnlyRatio = 32;
/// A running total is stored after this many terms. That adds half to their traffic, and frees them.
inline constexpr int kMostWaitingTerms = 4;
/// Smaller terms are not worth a kernel to be rid of.
inline constexpr std::int64_t kLeastTermBytes = 4 << 10;

// grouping/grouping.cpp

/// How far back a stored op looks for a kernel that reads the same tensors.
inline constexpr int kSiblingWindow = 8;
/// How many ops are searched for a read of the tensor that is being updated.
inline constexpr std::size_t kAliasSearchLimit = 64;

// scheduling/schedule.cpp

/// Another order must beat the first by this much, since the first is the one that memory is laid out in.
inline constexpr double kWorthReordering = 0.9;
/// What it costs more to jump through memory from row to row, where the first order goes on to the next.
inline constexpr double kJumping = 1.5;
inline constexpr int kStoreAndLoad = 2;
inline constexpr std::int64_t kLeastPreloadedLanes = 16;
inline constexpr std::int64_t kLongestPreloadedRow = 128;
inline constexpr std::int64_t kLeastPreloadUses = 8;

// scheduling/vectorize.cpp

// A model device, in additions.
inline constexpr double kLanes = 16;
inline constexpr double kUnknownExtent = 64;
inline constexpr double kShuffledAccess = 4;
inline constexpr double kGather = 24;
inline constexpr double kScatter = 32;
/// With strided loads beside it, one element at a time is quicker.
inline constexpr double kScatterByIndex = 96;
/// An access that goes down its rows in a strip. Rows that are a multiple of a page share a few cache sets.
inline constexpr double kStrip = 3;
inline constexpr double kEdgeOfRegion = 6;
inline constexpr double kHorizontalReduction = 12;

// steps/tile_fusion.cpp

/// Each task then has a few register tiles' worth of rows.
inline constexpr std::int64_t kLeastTileFusedRowsPerTask = 12;
/// Behind a deeper one, a trip through memory costs little, and large blocks of rows are worth more.
inline constexpr std::int64_t kLongestTileFusedK = 256;
inline constexpr int kMostOnlineReductions = 2;
/// Products that add to one total are stages only a few at a time, and only if it is too large for the
/// caches. Each stage has memory of its own on each thread, and keeps its operands alive until the last has
/// run.
inline constexpr std::size_t kMostAccumulatingStages = 4;
inline constexpr std::int64_t kLeastTileFusedTotalBytes = 8 << 20;

}  // namespace tarry::fusion
