#pragma once

#include "graph/plan.h"

// A vector loop that encloses a loop over rows would walk down memory in narrow strips. Tiling lets the two
// loops take turns, so that memory is read in its own order.
//
//   Before:                         Row tiles:                        Unroll-and-jam, for a reduction:
//   for j (vectorised):             for each tile of 32 rows:         for each 8 rows:
//     v = b[j]                        for i in the tile:                for j (vectorised):
//     for i:                            for j (vectorised):               s[j] += x[i][j] + ... + x[i + 7][j]
//       y[i][j] = x[i][j] + v             y[i][j] = x[i][j] + b[j]

namespace tarry::fusion {

/// Whether a loop, if vectorised, only prepares cheaply what the rows of its one inner loop share, and so can
/// prepare it again for each. The cost model asks this of every loop order, so it compares no sizes.
bool allows_row_tiles(const Program& program, const Loop& loop);

/// Sets `tiling` on each vector loop, or says why not.
void tile_loops(Step& step);

}  // namespace tarry::fusion
