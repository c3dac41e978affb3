#pragma once

#include <cstdint>

// The CPU back end's tuning constants, by the file that uses them. Those that tests lower are in
// thresholds.h. A cost is counted in additions, as `cost_of` counts it.

namespace tarry::cpu {

// jit/ir.cpp

/// A loop with a known trip count up to this is unrolled as it is emitted, so that its counter is a literal.
/// Unit: steps. Reasoned: it covers a vector of 3 or 4 coordinates and one side of a 3 x 3 window, and the
/// code grows by at most this factor for each such loop.
inline constexpr std::int64_t kMostUnrolledSteps = 4;

// loops/emit.cpp

/// The rows in a row tile, which share the masks of their tails.
/// Unit: rows. Case: a matrix plus a broadcast row, which was four times slower in strips of its whole height
/// where rows were a multiple of a page.
inline constexpr std::int64_t kTileRows = 32;

/// The rows that one pass of unroll-and-jam adds up.
/// Unit: rows. Case: large column reductions, which reached half the bandwidth in strips of columns. Each row
/// is one more stream for the hardware prefetcher to follow.
inline constexpr int kJammedRows = 8;

/// Those rows are unrolled only if the work on each costs no more than this.
/// Unit: additions. Reasoned: a costlier one does not wait for memory, and would only take longer to compile.
inline constexpr int kMostJammedCost = 12;

/// The passes' sums are added one after another, with no blocks. So a tall matrix gets more rows in each
/// pass.
/// Unit: passes. Reasoned: it bounds that chain of roundings, whatever the height.
inline constexpr std::int64_t kMostJammedPasses = 1024;

/// Rows up to this long are reduced in a single pass.
/// Unit: elements. Reasoned: they are at most four wide steps of float32, so a strip is much of each row
/// anyway.
inline constexpr std::int64_t kLongestUnjammedRow = 256;

/// A partial of a split reduction that is longer than this is rounded up to whole vectors.
/// Unit: vectors of `kWidestLanes`. Reasoned: rounding then adds at most a sixteenth to a partial's work.
inline constexpr std::int64_t kLeastRoundedPartial = 16;

/// How often `all` and `any` look whether they have their answer.
/// Unit: wide steps. Reasoned: a look costs about one step, and leaving the loop about one mispredicted
/// branch, which is 8 steps' worth.
inline constexpr std::int64_t kStepsBetweenExits = 8;

// loops/pieces.cpp

/// One piece of a concat is computed under a branch if it costs this much, where the lanes may lie in
/// different pieces.
/// Unit: additions. Reasoned: the test of the mask, the branch and the merge cost several additions
/// themselves.
inline constexpr int kLeastBranchedPieceCost = 8;

// loops/prefetch.cpp

/// How far ahead a loop over a GEMM's tile or a transposed box prefetches. Its rows are too short for the
/// hardware prefetcher to lock on to.
/// Unit: rows. Reasoned: a few such rows take about as long as one miss.
inline constexpr int kPrefetchRows = 4;

/// How far ahead a stencil or a row reduction prefetches along memory.
/// Unit: bytes. Reasoned: one small page, since hardware prefetchers stop at the end of each.
inline constexpr int kPrefetchDistance = 4096;

// loops/vector_width.cpp

/// The bulk of a vector loop works on this many registers of each value at a time.
/// Unit: registers. Reasoned: an addition's latency is up to 4 cycles, so 4 independent chains hide it.
inline constexpr int kMostInterleavedRegisters = 4;

/// Interleaving multiplies a loop's code, and with it the compile time, so it stops at this size.
/// Unit: additions. Reasoned: a body of up to 256, such as a few transcendentals, keeps all its registers.
inline constexpr int kMostInterleavedCost = 1024;

/// The widest step of a loop that is partitioned at the edges of a concat's pieces.
/// Unit: lanes. Case: the halves of 32 in `rotary_heads`, which were all tail to a step of 64.
inline constexpr int kWidestPartitionedStep = 32;

/// What a gather counts for in that size.
/// Unit: additions. Reasoned: it is microcoded and waits for memory, so a loop with two gains nothing from
/// full interleaving.
inline constexpr int kGatherCodeCost = 160;

/// The same for a division or a remainder by a power of two.
/// Unit: additions. Reasoned: a signed one is a shift and about three instructions to round toward zero.
inline constexpr int kShiftCodeCost = 4;

// loops/words.h

/// The rows of a transposed box are this much longer than their elements.
/// Unit: elements. Reasoned: a cache line of float32, so that rows whose length is a power of two fall in
/// different cache sets.
inline constexpr std::int64_t kTransposedPadding = 16;

// launch/compiled_program.h

/// A launch whose threads need no more scratch than this in all takes it from the stack, and not the pool.
/// Unit: bytes. Reasoned: a quarter of the 64 KiB stack on which the library must run.
inline constexpr std::int64_t kStackWorkspaceBytes = 16 << 10;

// launch/nest_kernel.cpp

/// A parallel loop nest is cut into this many boxes for each thread, so that others can steal from a slow
/// one. Unit: tasks. Reasoned: the last thread then finishes at most an eighth of its share late.
inline constexpr std::int64_t kTasksPerThread = 8;

/// What an op costs outside a vector loop, where the same op on one element inside it costs 1.
/// Unit: a ratio. Reasoned: between the 8 float32 lanes of AVX2 and the 16 of AVX-512.
inline constexpr int kScalarCost = 12;

/// The side of a box with transposed loads, such as those of `x.mT + y`.
/// Unit: elements. Reasoned: a float32 box is 256 KiB, which fits L2, and its rows of 1 KiB are long enough
/// to prefetch.
inline constexpr std::int64_t kTransposedSide = 256;

/// Tensors of up to `kMostCachedPoints` are in the caches, and need no long rows. Their boxes have this many.
/// Unit: rows. Reasoned: 32 x 256 float32 is 32 KiB, which fits L1.
inline constexpr std::int64_t kCachedTransposedRows = 32;

/// Unit: elements. Reasoned: three float32 tensors of this size are 12 MiB, which fits a usual L3.
inline constexpr std::int64_t kMostCachedPoints = 1 << 20;

// launch/tile_fused_kernel.cpp

/// The rows that one stage passes to the next take at most this much.
/// Unit: bytes. Reasoned: they should stay in L2, beside the packed operands of two GEMMs.
inline constexpr std::int64_t kMostPassedBytes = 256 << 10;

/// A task has at least this many rows, however long they are.
/// Unit: microkernel tiles. Reasoned: each task reads the whole right operand, which several tiles must
/// share.
inline constexpr std::int64_t kLeastFusedRegisterTiles = 4;

/// And at most this many, however short.
/// Unit: microkernel tiles. Reasoned: 240 rows share the right operand well enough, and more would only
/// push the packed left operand out of the cache.
inline constexpr std::int64_t kMostFusedRegisterTiles = 40;

}  // namespace tarry::cpu
