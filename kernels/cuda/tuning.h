#pragma once

#include <cstdint>

// The CUDA back end's tuning constants. They choose among correct kernels. None has been tuned on a GPU: all
// are reasoned from the figures of an H100, whose multiprocessors each hold 2,048 threads and 65,536
// registers. Those that tests lower are in thresholds.h. Costs are in additions, as in graph/scalar_op.h.

namespace tarry::cuda {

// What the optimizer is told: backend.cpp.

/// What a plan is made for when there is no device to ask.
/// Unit: multiprocessors. Reasoned: an H100 SXM has this many.
inline constexpr int kAssumedMultiprocessors = 132;

/// The optimizer's tasks that keep one multiprocessor busy.
/// Unit: blocks. Reasoned: with two, one can run while the other waits at a barrier.
inline constexpr int kBlocksPerMultiprocessor = 2;

/// The longest K of flash attention's first GEMM, and the most columns of its second.
/// Unit: elements. Reasoned: each tile of 128 result columns computes the scores again, and beyond two tiles
/// that costs more than storing them.
inline constexpr std::int64_t kWidestAttentionHead = 256;

// What a thread does: emit/.

/// The launch bound of loop kernels, and so the largest team.
/// Unit: threads. Reasoned: it leaves each thread 128 registers, where 1,024 threads would leave 64.
inline constexpr int kLargestBlock = 512;

/// Each thread's part of a row that waits in scratch, which is in registers.
/// Unit: elements. Reasoned: a few values of 16 fit in 128 registers, and the largest block then holds a row
/// of 8,192, which covers the hidden sizes of common models.
inline constexpr int kScratchItems = 16;

/// Up to this cost for each element, a kernel mostly waits for memory, and a thread takes two packs so that
/// more loads are in flight. Unit: additions. Reasoned: it is about the arithmetic that an H100 can do while
/// it reads and writes one float32.
inline constexpr int kMostCostForTwoPacks = 64;

/// The most contiguous accesses that a kernel with two packs may have.
/// Unit: accesses. Reasoned: 8 of them, at two packs of 16 bytes, already take 64 registers.
inline constexpr int kMostAccessesForTwoPacks = 8;

/// The most elements in a pack of which a thread takes two.
/// Unit: elements. Reasoned: each item takes a whole register for each value, however narrow its dtype.
inline constexpr int kLongestDoubledPack = 4;

/// The shared memory for a block's transposed tiles. Further loads are made directly.
/// Unit: bytes. Reasoned: static shared memory is limited to 48 KB, and this leaves a margin.
inline constexpr int kMostTransposedBytes = 40 << 10;

/// The most loads that are hoisted to the start of a block, to be in flight together.
/// Unit: loads. Reasoned: each holds up to 16 registers until it is used, so more would spill.
inline constexpr int kMostHoistedLoads = 6;

/// A plain loop is unrolled if its body costs a thread no more than this, for all its items.
/// Unit: additions. Reasoned: it is 12 for each of 8 items. Such a body only waits for its loads, and a
/// costlier one would gain little for the longer compile.
inline constexpr int kMostCostToUnroll = 96;

/// How far such a loop is unrolled.
/// Unit: steps. Reasoned: four steps' loads in flight hide most of the latency of one.
inline constexpr int kUnrolledSteps = 4;

/// The blocks of a float32 GEMM with small tiles that must fit a multiprocessor, as a launch bound.
/// Unit: blocks. Reasoned: left to itself, ptxas aims at four, and to save registers computes addresses again
/// in the main loop. Two leave each thread 128 registers. Large tiles and float64 need more, and get one.
inline constexpr int kSmallTileBlocks = 2;

// How many threads do it: launch/.

/// The threads in a block of small tasks.
/// Unit: threads. Reasoned: it is the usual choice, small enough for any register count to pack well.
inline constexpr int kUsualBlock = 256;

/// A row team grows until no thread takes more steps than this.
/// Unit: steps. Reasoned: a row that is finished soon is still in the cache for its next pass.
inline constexpr std::int64_t kMostStepsInRow = 8;

/// The fewest threads along memory that a column team may leave, when it takes the rest of the block.
/// Unit: threads. Reasoned: 8 packs of 16 bytes are one 128-byte cache line.
inline constexpr std::int64_t kFewestLanes = 8;

/// The fewest of a scatter's steps that each owner must expect to get.
/// Unit: steps. Reasoned: every owner reads all the indices, which is wasted on one with little to write.
inline constexpr std::int64_t kFewestStepsPerOwner = 8;

/// The longest run that a block sorts in shared memory.
/// Unit: entries. Reasoned: they take at most 10 KB, so shared memory does not limit the blocks that are
/// resident, and a row of up to this length needs no merge.
inline constexpr std::int64_t kSortSlots = 1024;

}  // namespace tarry::cuda
