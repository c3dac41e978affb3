#pragma once

#include <cstddef>
#include <cstdint>

// The tuning constants of the CPU's GEMMs. None changes the text of a program's kernel.

namespace tarry::cpu {

// Cache blocking: launch/gemm_blocks.cpp and launch/gemm_kernel.cpp. A block of the left operand, one of the
// result and a panel share the second-level cache.

/// The length of a block along K, which BLIS calls `kc`.
/// Unit: bytes of one row. Reasoned: the 6 rows that a microkernel reads then take 9 kB of the first-level
/// cache.
inline constexpr std::int64_t kBlockKBytes = 1536;

/// The same where both operands are read in place, and so take no room of their own.
/// Unit: bytes of one row. Case: 197 x 768 x 3072, which was 2% slower at half the value.
inline constexpr std::int64_t kInPlaceBlockKBytes = 3072;

/// The rows of a block, or `mc`. Each packed panel is used for this many.
/// Unit: rows. Reasoned: 36 register tiles, and a left block of 324 kB. An image of 14 x 14 is one block.
inline constexpr std::int64_t kBlockRows = 216;

/// Rows are not cut finer than this for the sake of threads.
/// Unit: register tiles. Reasoned: each block reads its panels again.
inline constexpr std::int64_t kLeastBlockRegisterTiles = 4;

/// Reading a weight from memory takes about as long as multiplying it by so many rows.
/// Unit: rows. Reasoned: a core reads 2 floats in a cycle, and does 16 or 32 multiply-adds.
inline constexpr std::int64_t kRowsPerWeightRead = 8;

/// The sums of one block, which bound its columns, or `nc`.
/// Unit: bytes. Reasoned: with the left block and a panel, that is a little over half of a 1 MB cache.
inline constexpr std::int64_t kBlockResultBytes = 192 << 10;

/// A result is cut into at least this many blocks for each thread, where it is large enough.
/// Unit: blocks. Case: ViT and MiniLM, which are 2.5% slower with 6. With 1, nobody could relieve a thread
/// that is held up.
inline constexpr std::int64_t kBlocksPerThread = 2;

/// A result that is no wider than this is shared out by rows first. A thread then reads the rows that it
/// wrote in the kernel before, from its own cache. Unit: columns for each row. Case: RegNet, which is 5%
/// slower when columns are always cut first.
inline constexpr std::int64_t kMostColumnsPerRowToCutRows = 2;

/// The panels that a thread keeps for its next block of rows, when they are not a weight's.
/// Unit: bytes. Reasoned: more would leave the second-level cache before their next use.
inline constexpr std::int64_t kThreadPanelBytes = 768 << 10;

/// The widest result that is split along K, and not by columns.
/// Unit: columns. Reasoned: it is four panels with AVX-512. A wider result has panels for several threads.
inline constexpr std::int64_t kMostSplitKColumns = 256;

/// With fewer rows, bfloat16 is multiplied without the dot instruction.
/// Unit: rows. Reasoned: each panel must first be searched for tiny numbers, which a single register tile
/// does not repay.
inline constexpr std::int64_t kLeastBFloat16DotRows = 12;

// Winograd's transform: launch/winograd_kernel.cpp.

/// The tiles in a block. The filters are transformed again for each block.
/// Unit: tiles of 2 x 2 pixels. Reasoned: an image of 14 x 14 is one block, whose sums take 216 kB.
inline constexpr std::int64_t kWinogradBlockTiles = 54;

/// The filters that are transformed at a time: so many for each component.
/// Unit: input channels times a panel's columns. Reasoned: all 16 components take 256 kB.
inline constexpr std::int64_t kWinogradFilterElements = 4096;

// Packed weights: launch/packed_weights.cpp.

/// The packed copies that one buffer may have.
/// Unit: layouts. Reasoned: training reads a weight as it is and transposed. A buffer that is read in many
/// ways is not a weight.
inline constexpr std::size_t kMostLayouts = 4;

/// The same for a mapped file, which is one buffer with all of a model's weights.
/// Unit: layouts. Reasoned: 100 layers of 7 quantised matrices have 1,400, counting the scales.
inline constexpr std::size_t kMostLayoutsInFile = 4096;

/// The limit of the back-off before a copy that found no room is tried again.
/// Unit: requests. Reasoned: trying this seldom costs nothing, and a program still recovers in the end.
inline constexpr int kLongestPackingWait = 1024;

// Quantised GEMMs: launch/quantized_kernel.cpp and microkernels/quantized_gemm.cpp.

/// The rows of a task.
/// Unit: rows. Reasoned: 96 rows of 4,096 quants are 384 kB, which stay in the second-level cache.
inline constexpr std::int64_t kQuantizedTaskRows = 96;

/// The results of a task, which bound its columns.
/// Unit: elements. Reasoned: 96 kB, which the epilogue then finds in the same cache.
inline constexpr std::int64_t kQuantizedTaskResults = 24 << 10;

/// The most tasks for each thread.
/// Unit: tasks. Reasoned: the others can then take over most of the work of a thread that is held up.
inline constexpr std::int64_t kMostQuantizedTasksPerThread = 6;

/// A thread gets more than one task only if each has this much work.
/// Unit: multiply-adds. Reasoned: with few rows a task is one stream from memory, and each new stream starts
/// with cache misses.
inline constexpr std::int64_t kLeastQuantizedTaskWork = 1 << 19;

/// Microkernels of up to this many rows prefetch their weights.
/// Unit: rows. Reasoned: they do so little with each byte that they wait for memory.
inline constexpr int kMostPrefetchingRows = 3;

/// How far ahead they prefetch, as the float microkernels of one row do too.
/// Unit: bytes. Reasoned: one page, since hardware prefetchers stop at the end of a page.
inline constexpr std::int64_t kWeightPrefetchBytes = 4096;

}  // namespace tarry::cpu
