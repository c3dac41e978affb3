#pragma once

#include <string>

#include "kernels/cuda/emit/index_width.h"
#include "kernels/cuda/emit/mapping.h"

// Emits a loop program with no GEMM, as its `Mapping` lays it over the threads. Parallel loops become the
// grid, and a vector loop becomes a lambda over each thread's items (device/vector.cuh). A reduction is first
// made within each thread, and then across its team (device/team.cuh).
//
//     for i0 (parallel):                  const Index i0 = task;
//       for i1 (vectorised):              for (Index start = 0; start < n; start += blockDim.x * kItems)
//         v += x[n*i0 + i1]       ==>       in_lanes(start, n, aligned, [&](auto at) {
//       y[i0] = v                             load(items, x, offsets, at);
//                                             EACH_ITEM if (at.has(k)) v = v + items[k];
//                                           });
//                                         v = reduce(v, row, add);
//                                         if (row.leads()) y[i0] = v;

namespace tarry::cuda {

/// After the program's own parameters, the kernel takes its `LaunchConfig`'s tasks, partitions and column
/// team, and whether the contiguous accesses are aligned.
std::string loop_source(const Program& program, const Mapping& mapping, IndexWidth width);

}  // namespace tarry::cuda
