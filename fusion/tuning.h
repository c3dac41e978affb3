#pragma once

#include <cstdint>

// The optimizer's tuning constants, by pass. They choose among correct plans. What differs between devices is
// in `Target`.
//
// Each row gives its unit, and either a case or its reasoning. A case names the workload that called for the
// rule, or one whose plan changes when the value is halved or doubled: time that one first. Names such as
// `gravity` are workloads of benches/yardstick, and the models are the small ones that the examples are
// tested with. Those plans are for AVX-512. Costs are in additions, as in the table of graph/scalar_op.h.

namespace tarry::fusion {

// Accumulations and stencils: dataflow/.

/// The shortest chain of additions that is treated as a running total, and has them moved up to their terms.
/// Unit: additions. Reasoned: a shorter chain keeps at most 7 terms alive, however it is computed.
inline constexpr int kLeastAccumulationLength = 7;

/// The most that a slice may trim from a dimension and still be a tap of a stencil, with its offset compiled
/// in.
/// Unit: elements. Reasoned: it admits a radius of 4. Other slices tend to move, and would compile at each
/// offset.
inline constexpr std::int64_t kWidestStencilBorder = 8;

/// A stencil's source is less than this many times as large as each tap.
/// Unit: a ratio of elements. Reasoned: the pieces of a small tensor that is split in two trim few elements
/// as well, but they do not overlap.
inline constexpr std::int64_t kStencilSourceRatio = 2;

// Updates: forms/forms.cpp.

/// The longest chain of updates that is fused as selects. Each element evaluates every piece, so a longer
/// chain is written in place.
/// Unit: updates. Case: the concats of `sobel_edges`, which takes 6 kernels in place of 3 at half the value.
inline constexpr int kMostFusedUpdates = 4;

// GEMM or plain loops: forms/gemm_forms.cpp.

/// A large batch of matrices with no side longer than this runs as plain loops.
/// Unit: elements. Reasoned: such a matrix is a vector or two wide, so packing it costs as much as
/// multiplying it.
inline constexpr std::int64_t kLongestSmallGemmSide = 16;

/// In a batch, a matrix this large is not packed for the sake of a few rows of the other operand.
/// Unit: elements. Case: attention in one decoding step of Llama, whose plan changes at half the value.
inline constexpr std::int64_t kLeastUnpackedMatrixElements = 1024;

/// The largest matrix product that is unrolled completely.
/// Unit: multiply-adds. Case: the 4 x 4 matrices of `chained_transforms`, whose plan changes at half the
/// value.
inline constexpr std::int64_t kMostUnrolledGemmPoints = 64;

// Quantised GEMMs: forms/gemm_forms.cpp and gemm/quantized_pattern.cpp.

/// Integers with one scale for more of them than this do not look block-quantised, and get no refusal.
/// Unit: elements. Reasoned: it is GGUF's longest block. An image times a factor for each channel is above
/// it.
inline constexpr std::int64_t kLongestCandidateBlock = 256;

/// Quantised weights with fewer columns are decoded by ordinary loops or tiles.
/// Unit: columns. Reasoned: a microkernel computes a whole panel, which is 32 columns with AVX-512.
inline constexpr std::int64_t kLeastQuantizedColumns = 32;

/// With more rows of floats, weights are decoded into float tiles, once for up to 192 rows. The quantised
/// microkernels decode them again for every 6.
/// Unit: rows. Case: Q8_0 weights of 1024 x 2048 with AVX-512, where those microkernels took 0.7x as long as
/// the tiles at 32 rows, 1.0x at 128 and 1.2x at 512.
inline constexpr std::int64_t kMostQuantizedFloatRows = 128;

/// Quants of which no packed copy can be kept are packed at each launch only for this many quantised rows.
/// Unit: rows. Reasoned: packing costs about as much as 32 rows of float tiles. With one row of floats, 4-bit
/// weights of 1024 x 2048 in NumPy's memory took 6x as long packed as in plain loops.
inline constexpr std::int64_t kLeastRowsToRepack = 32;

// Winograd's transform: gemm/winograd_pattern.cpp.

/// The fewest input channels. The tests' oracle has the same number.
/// Unit: channels. Reasoned: a microkernel's K is the channels, and with fewer it spends as long on its sums'
/// stores and the output's transform as it saves.
inline constexpr std::int64_t kLeastWinogradChannels = 32;

/// The shortest side of the result.
/// Unit: pixels. Reasoned: 5 x 5 pixels take 9 tiles, or 144 products in place of 225, and transforming a
/// filter costs about as much as the other 81.
inline constexpr std::int64_t kLeastWinogradSide = 6;

// Extents that are compiled in: forms/known_extents.cpp.

/// The longest dimension that is unrolled.
/// Unit: elements. Case: the 3 coordinates of `gravity` and the 3 colours of `render_rays`. At half the
/// value, each takes 2 kernels in place of 1.
inline constexpr std::int64_t kLongestUnrolledExtent = 4;

/// The largest window of a reduction that is unrolled.
/// Unit: elements. Case: ResNet's 3 x 3 max pooling, whose plan changes at half the value.
inline constexpr std::int64_t kMostUnrolledWindowPoints = 9;

/// How often a short loop must run to be worth a kernel that is compiled for its extent.
/// Unit: runs of the loop. Case: MiniLM on 2 sentences of 4 tokens, whose plan changes at half the value.
inline constexpr std::int64_t kLeastUnrolledRepeats = 256;

/// The largest power of two that is compiled in as the contiguous extent of a dot product or a block.
/// Unit: elements. Reasoned: attention heads go up to 128 wide. A longer loop gains little from having no
/// tail.
inline constexpr std::int64_t kLargestSpecializedBlock = 128;

/// The smallest such power of two.
/// Unit: elements. Reasoned: it is half a block of 4-bit quants, and one AVX-512 register of floats.
inline constexpr std::int64_t kSmallestSpecializedBlock = 16;

/// The smallest `stack` whose number of pieces is compiled in.
/// Unit: elements. Case: Llama's tables of rotary angles, whose plan changes at half the value.
inline constexpr std::int64_t kLeastSpecializedStackElements = 1 << 16;

// Layouts: forms/layouts.cpp.

/// The most loops that one merged dimension is split back into. With more factors, its index is divided
/// instead.
/// Unit: loops. Case: merging attention heads in Llama's prompt, which takes one more kernel at half the
/// value.
inline constexpr std::size_t kMostLoopsPerDim = 4;

// Split-K: forms/split_k.cpp.

/// How many parts a reduction is split into, for each task that the device needs.
/// Unit: parts for each task. Reasoned: with parts to spare, a thread that finishes early takes another.
inline constexpr std::int64_t kSplitKOversubscription = 2;

/// A large column reduction over rows longer than this is split, so that it can read whole rows.
/// Unit: elements. Case: wide column sums, where strips of columns reached half the bandwidth of whole rows.
inline constexpr std::int64_t kWidestColumnStrip = 256;

/// The fewest rows for which such a reduction is split.
/// Unit: rows. Reasoned: each part writes a row that is then read, so with 8 parts that adds 1/16 to the
/// traffic.
inline constexpr std::int64_t kLeastMemoryBoundRows = 256;

/// How far behind a reduction the pass looks for a broadcast, which would mean that it is not bound by
/// memory.
/// Unit: ops. Reasoned: a fixed bound keeps planning linear in the ops.
inline constexpr int kBroadcastSearchDepth = 16;

// Inlining or storing: grouping/inline_cost.cpp and grouping/fusion_rules.cpp.

/// What it costs to load or store one byte in a kernel of its own.
/// Unit: additions. Case: `two_jacobi_steps` is one kernel, and two at half the value. At twice the value,
/// ResNet fuses more.
inline constexpr std::int64_t kCostPerByteMoved = 4;

/// What the index arithmetic and bounds of an update or a gather cost.
/// Unit: additions. Case: the padding of ResNet's image, which stops being a kernel of its own at half the
/// value.
inline constexpr int kIndexingCost = 4;

/// The costliest element that is recomputed wherever a broadcast or a window repeats it.
/// Unit: additions. Case: `causal_grouped_attention` takes one more kernel at half the value. At twice the
/// value, ResNet's padding stops being a kernel of its own.
inline constexpr int kMostRepeatedCost = 4;

/// The costliest element that a GEMM computes as it packs an operand.
/// Unit: additions. Reasoned: casts, scales and the decoding of quants fit. Costlier work is better stored,
/// since an operand may be packed several times.
inline constexpr int kMostGemmPrologueCost = 32;

/// The maps from a tensor of bytes to a value that is always recomputed from those bytes.
/// Unit: maps. Reasoned: dequantising is a cast, a subtraction and a product.
inline constexpr int kMostDecodingMaps = 3;

/// Where an estimate of cost saturates.
/// Unit: additions. Reasoned: shared ancestors are counted once for each path, so a sum could otherwise
/// overflow.
inline constexpr int kInlineCostCap = 1000;

/// The most tensors that an estimate remembers an op reading.
/// Unit: tensors. Reasoned: well before this many, reading them all again costs more than storing the op.
inline constexpr std::size_t kMostTrackedSources = 64;

/// A use in a piece this many times narrower than its loop is a border, and recomputing for it counts as
/// free.
/// Unit: a ratio of extents. Case: a pad whose borders are slices of the tensor itself, which took two
/// kernels.
inline constexpr std::int64_t kBorderOnlyRatio = 32;

/// A large matrix with no more rows than this may be read in strips of columns, if that saves a kernel.
/// Unit: rows. Case: a softmax over a middle axis of 10, which computed each exponential twice. Each row is a
/// stream for the hardware prefetcher, which follows about this many.
inline constexpr std::int64_t kMostRowsInStrips = 32;

// The size of a kernel: grouping/fusion_rules.cpp.

/// A kernel that computes this many elements of ops takes in no more.
/// Unit: computations. Reasoned: it bounds a kernel's compile time and its number of arguments.
inline constexpr std::size_t kMostComputationsPerKernel = 192;

/// A kernel with this many axes takes in no more ops.
/// Unit: axes. Reasoned: scheduling tries two loop orders for each axis, and the last op's must fit in an
/// `AxisSet`.
inline constexpr std::size_t kMostAxesPerKernel = 24;

/// How long a chain of views even a full kernel takes in, since they only change the offset of a load.
/// Unit: views. Case: a transposed weight that was read by a full kernel, and so was stored as a copy.
inline constexpr int kMostViewsPerLoad = 4;

/// A running total is stored after this many terms, which frees them. A store and a load for every 4 terms
/// add half as much again to their traffic.
/// Unit: terms. Case: the running totals of tests/faults/loops_test.cpp, which kept every term alive.
inline constexpr int kMostWaitingTerms = 4;

/// The smallest terms, on average, for which a running total is stored.
/// Unit: bytes. Reasoned: freeing less than a page for each term is not worth another launch.
inline constexpr std::int64_t kLeastTermBytes = 4 << 10;

// Searches: grouping/grouping.cpp.

/// How many of the latest kernels a stored op tries for sibling fusion.
/// Unit: kernels. Reasoned: a fixed bound keeps planning linear, and siblings are usually recorded close
/// together.
inline constexpr int kSiblingWindow = 8;

/// How far the value of an in-place write is searched for a read of its target.
/// Unit: ops. Reasoned: a fixed bound keeps planning linear, and a miss costs only a copy of the target.
inline constexpr std::size_t kAliasSearchLimit = 64;

// Small strides: lowering/small_steps.cpp.

/// The shortest loop whose small stride is compiled in, so that it can shuffle and need not gather.
/// Unit: steps. Case: a block of ResNet on 8 x 8 images, whose plan changes at twice the value.
inline constexpr std::int64_t kShortestShuffledLoop = 16;

/// The smallest kernel for which that is worth compiling.
/// Unit: points of its loop nest. Case: `chained_transforms` on 30 matrices, whose plan changes at half the
/// value.
inline constexpr std::int64_t kLeastShuffledKernelPoints = 512;

// Numerical policy: lowering/legalize.cpp.

/// A float sum starts from zero again after this many steps of a loop, and adds up the blocks' sums.
/// Unit: steps, each of a whole vector if the loop is vectorised. Reasoned: it costs one more addition in
/// 128, and the worst error of n steps falls from n roundings to 128 + n / 128.
inline constexpr std::int32_t kSumBlock = 128;

// Scheduling: scheduling/. What vector accesses cost is in `Target`.

/// Another loop order must cost less than this share of the first, which is the order of memory.
/// Unit: ratio. Reasoned: the model knows no caches, so a near tie goes to the order that they like. Case:
/// `nearest_centre`, `rotary_heads` and `sobel_edges`, whose plans change at half the value.
inline constexpr double kWorthReordering = 0.9;

/// How much dearer an order is that jumps through memory from row to row, where the first goes straight on.
/// Unit: ratio. Reasoned: such an order defeats the prefetcher, so it must save a third to be taken.
inline constexpr double kJumpPenalty = 1.5;

/// What a trip through scratch costs.
/// Unit: additions. Reasoned: one store and one load, both in the first-level cache. Case:
/// `residual_layer_norm`, whose plan changes at half the value and at twice the value.
inline constexpr int kScratchCost = 2;

/// The most values that are counted when pricing a recomputation. A larger one goes through scratch.
/// Unit: values. Reasoned: it bounds the search, and so many values are hardly ever cheaper than scratch.
inline constexpr std::size_t kMostValuesRecomputed = 16;

/// Rows are preloaded only for a vector loop at least this long.
/// Unit: elements. Reasoned: one AVX-512 vector. With fewer, the lanes would be idle. Case: `nearest_centre`
/// on 16 points, whose plan changes at twice the value.
inline constexpr std::int64_t kLeastPreloadedLanes = 16;

/// The longest row that is preloaded.
/// Unit: elements. Reasoned: along a longer one, the horizontal reduction that preloading spares is a small
/// part of the work.
inline constexpr std::int64_t kLongestPreloadedRow = 128;

/// The fewest times that a preloaded row must be read.
/// Unit: steps. Reasoned: gathering it costs many loads' worth, which the reads must pay back. Case:
/// `nearest_centre` with 8 centres, whose plan changes at twice the value.
inline constexpr std::int64_t kLeastPreloadUses = 8;

/// The dearest value that row tiles compute again for each row, where the loop computed it once for all.
/// Unit: additions. Reasoned: it admits masks and index checks, and keeps out divisions and math functions.
inline constexpr int kMostCostRepeatedPerRow = 4;

/// The longest vector loop that counts as short. A kernel that repeats one is scheduled again, by its sizes.
/// Unit: steps. Reasoned: from two AVX-512 registers on, most lanes are busy, and the rows would take several
/// squares each to transpose.
inline constexpr std::int64_t kLongestShortRow = 31;

/// The largest matrix of which each lane takes one.
/// Unit: elements. Reasoned: 64 lanes of float32 are then 32 KiB of scratch, which fits L1.
inline constexpr double kMostShortRowElements = 128;

/// The extent that the cost model assumes where it is a launch argument.
/// Unit: elements. Reasoned: a few vectors long, so that vectors pay but a horizontal reduction still counts.
/// Case: the writes to the KV caches of GPT-2 and Llama, whose plans change at half the value.
inline constexpr double kUnknownExtent = 64;

/// What an access costs more if it walks down its rows in strips one vector wide.
/// Unit: additions. Reasoned: rows that are a multiple of a page apart share a few cache sets. Case: a matrix
/// with a hoisted broadcast row, which was four times slower in strips at such widths.
inline constexpr double kStripPenalty = 3;

// Tile fusion: steps/row_chain.cpp and steps/attention.cpp.

/// The fewest rows that each task must get, so that it has two 6-row register tiles.
/// Unit: rows. Case: ResNet, where two more kernels are joined at half the value.
inline constexpr std::int64_t kLeastTileFusedRowsPerTask = 12;

/// A tile-fused GEMM needs this many times more rows in each matrix than the shorter side of its right
/// operand. Unit: ratio. Reasoned: that operand is read again for every few rows, so it must be the smaller
/// matrix.
inline constexpr std::int64_t kLeastRowsPerShortSide = 2;

/// The longest K of a chain's first GEMM. Behind a longer one, a trip through memory is cheap beside the
/// arithmetic, and large blocks of rows are worth more.
/// Unit: elements. Case: `lstm_cell` with K = 512, whose two GEMMs are joined at twice the value.
inline constexpr std::int64_t kLongestTileFusedK = 256;

/// The most reductions between the two GEMMs of flash attention.
/// Unit: reductions. Reasoned: a softmax has two, and each further one would compute the first GEMM again.
inline constexpr int kMostOnlineReductions = 2;

/// The most GEMMs that add to one running total in one step.
/// Unit: stages. Reasoned: each has buffers of its own on each thread, and keeps its operands alive until the
/// last has run. It matches `kMostWaitingTerms`.
inline constexpr std::size_t kMostAccumulatingStages = 4;

/// The smallest running total for which such GEMMs are joined.
/// Unit: bytes. Reasoned: a smaller total stays in the last-level cache between kernels anyway.
inline constexpr std::int64_t kLeastTileFusedTotalBytes = 8 << 20;

}  // namespace tarry::fusion
