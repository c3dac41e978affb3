#pragma once

#include "onnx/interpreter/live_values.h"

// A **stretch** is a run of nodes that is captured as one function, of the values that are live at its start.
// It ends where a node needs the elements of a tensor that is not known:
//
//     lengths = Ceil(...)          one stretch, for each shape of the inputs
//     total   = ReduceSum(lengths)
//     ---- `total` is read back, and is known from here on ----
//     frames  = Range(0, total, 1) another stretch, for each shape and each total
//
// A node that reads back for itself, such as NonZero or a long Loop, runs between two stretches. Most models
// are one stretch, so a steady call is one replay and runs no operator.

namespace tarry::onnx {

/// Gives a block and its subgraphs room for their recordings, once their instructions are final.
void make_stretches(Block& block);

/// Takes `live` from the block's inputs to its outputs. A tensor that has no other handle may be overwritten.
/// If it throws, `live` has the values from before the stretch that failed.
void run_in_stretches(const LinkedModel& model, const Block& block, LiveValues& live);

}  // namespace tarry::onnx
