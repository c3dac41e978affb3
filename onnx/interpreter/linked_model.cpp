#include "onnx/interpreter/linked_model.h"

#include <unordered_set>

namespace tarry::onnx {

std::vector<Slot> Instruction::reads() const {
  std::vector<Slot> slots = inputs;
  std::erase(slots, kNoSlot);
  for (const Block& subgraph : subgraphs)
    slots.insert(slots.end(), subgraph.outer_reads.begin(), subgraph.outer_reads.end());
  return slots;
}

void Block::find_outer_reads() {
  std::unordered_set<Slot> seen(inputs.begin(), inputs.end());
  seen.insert(kNoSlot);
  for (const Instruction& each : instructions) seen.insert(each.outputs.begin(), each.outputs.end());
  outer_reads.clear();
  const auto note = [&](const std::vector<Slot>& slots) {
    for (const Slot slot : slots) {
      if (seen.insert(slot).second) outer_reads.push_back(slot);
    }
  };
  for (const Instruction& each : instructions) note(each.reads());
  note(outputs);
}

}  // namespace tarry::onnx
