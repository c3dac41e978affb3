#pragma once

#include <cstddef>
#include <cstdint>

// The tuning constants of queues, plans and capture. Each row gives its unit, and either the case that called
// for it or its reasoning. The bounds that users can set are in tarry/settings.h.

namespace tarry {

// What a flush stores: cut.cpp.

/// A held value that costs more than this to recompute is stored. A cheaper one is left pending.
/// Unit: additions for each element. Reasoned: most named intermediates are never read, so a wasted store is
/// likely and a recomputation is not.
inline constexpr std::int32_t kMostRecomputeCost = 96;

// When a queue flushes by itself: queue_bounds.cpp.

/// Terms that wait for a running total are worth a flush once they reach the bound on bytes divided by this:
/// by default, 32 KiB.
/// Unit: a ratio of bytes. Case: the running totals of tests/faults/loops_test.cpp, for which 128 MiB of
/// terms used to wait.
inline constexpr double kWaitingBytesRatio = 4096;

/// Weighing what a queue keeps alive walks all its ops, so it is done only after this many new bytes for
/// each.
/// Unit: bytes for each op. Reasoned: visiting an op takes about as long as filling this much memory did.
inline constexpr double kBytesPerOpWalked = 256;

/// A queue this long is weighed whenever its length is a power of two. A shorter one could stay at such a
/// length, so it must also have met new bytes.
/// Unit: ops. Case: a short queue that was walked again at every op.
inline constexpr std::int64_t kLongQueueOps = 64;

// The plan cache: plan_cache.cpp.

/// The capacity of a stream's plan cache, before it grows.
/// Unit: bytes of keys. Reasoned: it holds some 4,000 small plans, or 200,000 ops.
inline constexpr std::size_t kPlanCacheBytes = 4 << 20;

/// What a plan weighs besides its key.
/// Unit: bytes. Reasoned: a plan's size roughly follows its key's, but even the smallest has a step and a
/// kernel.
inline constexpr std::size_t kPlanWeight = 1 << 10;

/// How far the capacity grows while plans that were dropped are needed again.
/// Unit: a multiple of the first capacity. Case: a training step with more plans than fit, which missed on
/// every one, each time.
inline constexpr std::size_t kMostPlanCacheGrowth = 4;

/// How many plans with different guards are kept for one graph.
/// Unit: plans. Reasoned: a look-up evaluates the guards of each in turn, so the list must stay short.
inline constexpr std::size_t kPlansKeptPerKey = 32;

// Memory that is kept at hand: executable.cpp and thread_state.cpp.

/// How many dead buffers a run keeps for its later steps, which then need not go to the pool.
/// Unit: buffers. Reasoned: each allocation searches the list, so it must stay short.
inline constexpr std::size_t kMostSpareBuffers = 16;

/// The largest such buffer.
/// Unit: bytes. Reasoned: together they then hold 256 KiB at most. Filling a larger one outweighs a trip to
/// the pool.
inline constexpr std::int64_t kLargestSpareBuffer = 16 << 10;

/// How many freed nodes a thread keeps, so that recording an op need not call the allocator.
/// Unit: nodes. Reasoned: that covers a flush of thousands of ops, and bounds what an idle thread holds.
inline constexpr int kMostSpareNodes = 4096;

// Checks before a write: index_checks.cpp.

/// The most ops that are looked at to bound one index. If that fails, the index is computed.
/// Unit: ops. Reasoned: index arithmetic is a few ops deep, and this also bounds the recursion.
inline constexpr int kMostOpsPerIndexBound = 48;

// Capture: capture.cpp, recording.cpp and replay.cpp.

/// How many recordings a captured function keeps, for different arguments.
/// Unit: recordings. Reasoned: a call tries each in turn, so the list must stay short.
inline constexpr std::size_t kRecordingsKept = 64;

/// After this many calls in a row that did something a replay cannot, the function runs as a plain one for
/// those arguments.
/// Unit: calls. Reasoned: such a thing may happen only once, as when a table is filled on first use.
inline constexpr int kMostCaptureAttempts = 3;

/// How many sets of donated inputs get a plan of their own. Any further set runs the plan that donates none.
/// Unit: plans. Reasoned: n inputs have 2^n such sets, and a program mostly repeats one or two.
inline constexpr int kMostDonationVariants = 8;

/// The most work in a replay that counts as brief, and so does not tell the host that it is waiting.
/// Unit: elements, counting each term of a contraction. Reasoned: that is some 50 microseconds, which is too
/// short to be worth releasing Python's GIL for.
inline constexpr double kMostBriefReplayWork = 1 << 18;

}  // namespace tarry
