#pragma once

#include "onnx/interpreter/live_values.h"

namespace tarry::onnx {

/// Thrown by a node that cannot go on inside a captured stretch. It is no error, and no operator catches it.
struct StretchEnd {
  Slot needed = kNoSlot;  ///< The value whose elements it asked for, if that is why.
};

/// Runs a subgraph on its inputs and the values that it reads from outside, and leaves its outputs there.
using BlockRunner = void (*)(const LinkedModel& model, const Block& block, LiveValues& live);

/// Where a node runs.
struct Setting {
  const LinkedModel& model;
  bool is_in_stretch = false;
  BlockRunner run_block = nullptr;
};

/// Gives the instruction's outputs, with those known that the host can work out.
Data run_node(const Instruction& instruction, const LiveValues& live, const Setting& setting);
/// Calls its operator's `prepare`, on the model's constants.
Prepared prepare_node(const Instruction& instruction, const LinkedModel& model);

}  // namespace tarry::onnx
