#include "onnx/interpreter/stretches.h"

#include <algorithm>

#include "onnx/interpreter/node_run.h"
#include "onnx/tuning.h"
#include "tarry/capture_caller.h"

namespace tarry::onnx {
namespace {

void step(const Instruction& instruction, LiveValues& live, const Setting& setting) {
  for (const Slot slot : instruction.inputs) {
    if (const auto found = live.find(slot); found != live.end()) found->second.keep_tensor();
  }
  Data outputs = run_node(instruction, live, setting);
  for (const Slot slot : instruction.last_reads) live.erase(slot);
  for (std::size_t place = 0; place < outputs.size(); ++place)
    set_value(instruction.outputs[place], std::move(outputs[place]), live);
}

void keep_only_outputs(const Block& block, LiveValues& live) {
  LiveValues outputs;
  for (const Slot slot : block.outputs) outputs.insert(live.extract(slot));
  live = std::move(outputs);
}

/// Inside a stretch a subgraph is part of it. If one of its nodes ends the stretch, that is before the node
/// that holds the subgraph.
void run_inline(const LinkedModel& model, const Block& block, LiveValues& live) {
  for (const Instruction& instruction : block.instructions)
    step(instruction, live, {model, /*is_in_stretch=*/true, run_inline});
}

/// How a stretch ended. It is kept with the recording.
struct Ending {
  std::size_t next = 0;  ///< The first instruction that has not run.
  Slot needed = kNoSlot;
  std::vector<std::uint64_t> words{};  ///< Of the values that are live there.
};

class Stretch final : public Caller {
 public:
  Stretch(const LinkedModel& model, const Block& block, std::size_t first, FlatValues& entry)
      : Caller(entry.tensors), model_(model), block_(block), first_(first), words_(entry.words) {}

  std::vector<Tensor> run(std::span<const Tensor> given) override {
    LiveValues live = unflatten_values(words_, given, model_.device);
    Ending ending{first_};
    try {
      for (; ending.next < block_.instructions.size(); ++ending.next)
        step(block_.instructions[ending.next], live, {model_, /*is_in_stretch=*/true, run_inline});
      keep_only_outputs(block_, live);
    } catch (const StretchEnd& end) {
      ending.needed = end.needed;
    }
    FlatValues flat = flatten_values(live);
    ending.words = std::move(flat.words);
    note = std::make_shared<const Ending>(std::move(ending));
    return std::move(flat.tensors);
  }

  bool has_fixed_surroundings() const override { return true; }

 private:
  const LinkedModel& model_;
  const Block& block_;
  std::size_t first_;
  std::span<const std::uint64_t> words_;
};

std::shared_ptr<const Ending> run_stretch(const LinkedModel& model, const Block& block, std::size_t first,
                                          LiveValues& live) {
  FlatValues entry = flatten_values(live);
  live.clear();
  Stretch stretch(model, block, first, entry);
  std::vector<Tensor> results;
  try {
    results = block.stretches[first].call(stretch, entry.words);
  } catch (...) {
    live = unflatten_values(entry.words, entry.tensors, model.device);
    throw;
  }
  auto ending = std::static_pointer_cast<const Ending>(stretch.note);
  live = unflatten_values(ending->words, results, model.device);
  return ending;
}

/// Reads a value back, if it can be known from here on. A gradient could not flow through a known value.
bool make_known(Slot slot, const Instruction& reader, LiveValues& live, Device device) {
  const auto found = live.find(slot);
  if (found == live.end()) return false;
  const Tensor& tensor = found->second.recorded();
  if (tensor.size() > kMostKnownElements || tensor.requires_grad()) return false;
  const Call call(reader.site, reader.site.op);
  found->second = Datum(Numbers::read(tensor), device);
  return true;
}

}  // namespace

void make_stretches(Block& block) {
  block.stretches = std::make_unique<Recordings[]>(block.instructions.size());
  for (Instruction& instruction : block.instructions)
    std::ranges::for_each(instruction.subgraphs, make_stretches);
}

void run_in_stretches(const LinkedModel& model, const Block& block, LiveValues& live) {
  for (std::size_t next = 0; next < block.instructions.size();) {
    const std::shared_ptr<const Ending> ending = run_stretch(model, block, next, live);
    next = ending->next;
    if (next == block.instructions.size()) return;
    const Instruction& instruction = block.instructions[next];
    if (make_known(ending->needed, instruction, live, model.device)) continue;
    step(instruction, live, {model, /*is_in_stretch=*/false, run_in_stretches});
    ++next;
  }
}

}  // namespace tarry::onnx
