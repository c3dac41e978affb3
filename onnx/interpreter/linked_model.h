#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "onnx/operators/operator.h"
#include "tarry/capture.h"

// A model as the interpreter runs it: in order, with functions inlined and names resolved.

namespace tarry::onnx {

/// The number of a value. A model and all its subgraphs share one range of them.
using Slot = std::int32_t;
/// An input that is left out, or an output that nothing reads.
inline constexpr Slot kNoSlot = -1;

struct Block;

/// One node.
struct Instruction {
  const Operator* op = nullptr;
  Invocation::Description description{};
  CallSite site{"", 0};  ///< The node's name stands in for a source line.
  std::vector<Slot> inputs{};
  std::vector<Slot> outputs{};
  std::vector<Block> subgraphs;
  std::vector<Slot> last_reads{};  ///< What no later instruction of its block needs.

  /// Its inputs, and what its subgraphs read from outside themselves.
  std::vector<Slot> reads() const;
};

/// One graph.
struct Block {
  std::string attribute{};  ///< The one that holds it, if it is a subgraph.
  std::vector<Instruction> instructions{};
  std::vector<Slot> inputs{};
  std::vector<Slot> outputs{};
  std::vector<Port> output_ports{};
  std::vector<Slot> outer_reads{};  ///< What it reads and does not define, constants included.
  /// For each instruction, the recordings of the stretch that starts there. See stretches.h.
  std::unique_ptr<Recordings[]> stretches{};

  void find_outer_reads();
};

struct LinkedModel {
  Device device;
  Block main{};
  /// Each at its slot. The others are absent.
  Data constants{};
  std::vector<Port> input_ports{};
  /// For each input, what it is when the caller leaves it out.
  Data defaults{};
};

}  // namespace tarry::onnx
