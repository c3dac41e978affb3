#pragma once

#include <string>

#include "graph/plan.h"

// The printed form of a loop program. This is `x / sum(x, axis=1)`:
//
//   for i0 < n0 (parallel):
//     for i1 < n1 (vectorised):
//       v0 += b0[n1*i0 + i1] (in blocks of 128)
//     for i2 < n1 (parallel, vectorised):
//       b1[n1*i0 + i2] = b0[n1*i0 + i2] / v0
//
// `b`, `n` and `c` are the launch's buffers, sizes and constants, `i` the loop counters, and `v` values. A
// value that is used once is written where it is used. A bare number is compiled in.

namespace tarry {

/// A step that has no loops yet is printed as its axes and its values.
std::string print_loops(const Step& step);

/// What the printed form calls an argument of the step.
std::string argument_name(const Step& step, int argument);
/// The same for an axis. The stages of a step go on counting from one another.
std::string axis_name(int number);

}  // namespace tarry
