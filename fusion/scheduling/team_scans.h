#pragma once

#include "graph/program.h"

// On a GPU, a scan along memory should be run by a team of threads: their accesses are then coalesced, and
// the shuffles between them cost far less than strided accesses would. So for a target with `team_scans`,
// this pass moves the vectors of a scheduled program from its parallel loop to its scan. A scan across memory
// is left with a thread for each column.
//
//     for i (parallel, vectorised):                    for i (parallel):
//       for j (in order):                     ==>        for j (in order, vectorised):
//         y[n*i + j] = scan(x[n*i + j])                    y[n*i + j] = scan(x[n*i + j])

namespace tarry::fusion {

void vectorize_team_scans(Program& program);

}  // namespace tarry::fusion
