#pragma once

#include <map>

#include "graph/program.h"

// A concat or a pad is lowered to a select among its pieces, so every element would compute every piece. Two
// rewrites avoid that. For `exp(a)` and `log(b)` joined:
//
//   before   for i < n + m:
//              v = where(0 <= i < n, exp(a[i]), 0)
//              y[i] = where(n <= i < n + m, log(b[i - n]), v)
//
//   after    for each partition of the loop, cut at n:        (joined_regions)
//              for i in the partition:
//                v = 0
//                if 0 <= i < n: v = exp(a[i])                 (take_costly_pieces)
//                if n <= i < n + m: v = log(b[i - n])
//                y[i] = v

namespace tarry::cpu {

/// Removes from `block` the statements that only one piece needs, and returns them by the id of that piece's
/// select. They can then be skipped when no lane is in the piece. `divergent` is the vector axis if its lanes
/// may lie in different pieces, and then only a costly piece is worth a branch. Otherwise it is `kNoAxis`.
std::map<ValueId, Block> take_costly_pieces(const Program& program, Block& block, AxisId divergent);

/// The conditions that choose among pieces along a vector loop's own axis. Within a loop partition between
/// their edges all lanes agree, so nothing is masked. Empty if partitions would not pay.
std::vector<ValueId> joined_regions(const Program& program, const Loop& loop);

}  // namespace tarry::cpu
