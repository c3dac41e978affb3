#include "onnx/interpreter/liveness.h"

#include <algorithm>
#include <unordered_set>

namespace tarry::onnx {
namespace {

/// `needed` starts as what must outlive the block's instructions, besides its outputs.
void prune(Block& block, std::unordered_set<Slot> needed) {
  needed.insert(block.outputs.begin(), block.outputs.end());
  needed.erase(kNoSlot);
  const auto forget_unread = [&](std::vector<Slot>& slots) {
    std::ranges::replace_if(slots, [&](Slot slot) { return !needed.contains(slot); }, kNoSlot);
  };
  const auto is_unread = [](const Instruction& each) {
    return std::ranges::count(each.outputs, kNoSlot) == std::ssize(each.outputs);
  };

  for (auto each = block.instructions.rbegin(); each != block.instructions.rend(); ++each) {
    forget_unread(each->outputs);
    if (is_unread(*each)) continue;
    each->description.wanted.clear();
    for (const Slot slot : each->outputs) each->description.wanted.push_back(slot != kNoSlot);
    for (Block& subgraph : each->subgraphs) prune(subgraph, {});
    each->last_reads.clear();
    for (const Slot slot : each->reads()) {
      if (needed.insert(slot).second) each->last_reads.push_back(slot);
    }
  }
  std::erase_if(block.instructions, is_unread);
  forget_unread(block.inputs);
  block.find_outer_reads();
}

}  // namespace

void find_liveness(LinkedModel& model) {
  prune(model.main, {model.main.inputs.begin(), model.main.inputs.end()});
  Data read(model.constants.size());
  for (const Slot slot : model.main.outer_reads) read[slot] = std::move(model.constants[slot]);
  model.constants = std::move(read);
}

}  // namespace tarry::onnx
