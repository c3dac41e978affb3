#pragma once

#include <string_view>

#include "tarry/callers.h"

// How a `CallSite` has a caller without a field for one. Every op holds a site, and every call passes one.
//
// Each chain gets its own copy of the file's name, in one arena, with the caller just before it:
//
//     arena:  ... | CallSite{"model.py", 40} | "layers.py" | ...
//                                              ^ site.file
//
// So a site has a caller exactly if its `file` points into the arena, copying a site copies its chain, and
// two sites with different callers have different `file` pointers. Entries never change, so reading takes no
// lock.

namespace tarry {

/// A copy of `file` that has `caller`, or null if the arena is full. `caller.file` must never be freed. One
/// thread at a time may call it.
const char* store_with_caller(std::string_view file, const CallSite& caller);

}  // namespace tarry
