#pragma once

#include <cstddef>
#include <cstdint>

// The bounds of the kernel cache. Each back end has a table of its own.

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

}  // namespace tarry
