#pragma once

#include <cstddef>
#include <cstdint>

// The bounds of the kernel cache, and the sort's thresholds. Each back end has a table of its own.

namespace tarry {

// kernel_cache.cpp

/// The modules that stay loaded, of which the least recently used goes first. A plan keeps its own alive
/// anyway. Unit: modules. Reasoned: many models' worth of distinct kernels, at a few pages of code each.
inline constexpr std::size_t kMostLoadedModules = 4096;

/// No compiler or loader is called unless this much can be mapped, since one that cannot allocate aborts.
/// Unit: bytes. Reasoned: a margin over what one kernel, whose size the fusion rules bound, takes to compile.
inline constexpr std::int64_t kCompileHeadroom = 64 << 20;

// disk_cache.cpp

/// Past this, the oldest files are removed.
/// Unit: bytes. Reasoned: tens of thousands of kernels, and still a small part of a home folder.
inline constexpr std::uintmax_t kMostDiskCacheBytes = 512 << 20;

/// A larger file is a miss, and is not read into memory to be checked.
/// Unit: bytes. Reasoned: far more than any kernel's binary.
inline constexpr std::int64_t kLargestCacheEntry = 64 << 20;

// sort_on_host.cpp

/// The longest row that a bitonic network sorts.
/// Unit: keys. Case: short rows, where it beats the quicksort, which asks the system for a seed at each call.
inline constexpr std::int64_t kLongestSortingNetwork = 1024;

/// A top-k is selected, and its row left unsorted, if the row is this many times longer than k.
/// Unit: ratio. Reasoned: few keys then pass the threshold, so selection is one pass over the row.
inline constexpr std::int64_t kLeastRowPerSelected = 64;

/// The keys that make a task.
/// Unit: keys. Reasoned: several microseconds' worth, far more than it takes to hand a task over.
inline constexpr std::int64_t kSortedPerTask = 4096;

/// A row this long is shared among the threads, if there are too few rows to go round.
/// Unit: keys. Reasoned: a shorter one would not repay the extra passes.
inline constexpr std::int64_t kLeastSharedSortRow = 1 << 16;

/// The most parts that such a row is cut into.
/// Unit: parts. Reasoned: the work of cutting and joining grows with them.
inline constexpr int kMostSortParts = 8;

}  // namespace tarry
